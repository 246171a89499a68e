package fault

import (
	"fmt"
	"net"
	"testing"

	"github.com/coracle/coracle/internal/network/publish"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

func TestAPublishedPortGoesBackToTheOneThatWasAskedFor(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--nodes", "1")
	ns := c.Namespace(t)
	squatter := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer squatter.Close()
	ns.Kubectl("run", "web", "--image", rig.Toolbox, "--", "serve", ":80")
	ns.Kubectl("expose", "pod", "web", "--type", "LoadBalancer", "--target-port", "80", "--port", fmt.Sprint(squatter.Addr().(*net.TCPAddr).Port))
	ns.AwaitReady("run=web", 1)
	standIn := c.AwaitPublished(t, publish.LoadBalancer, ns.Name+"/web")
	if standIn.Problem == "" {
		t.Fatalf("the port is taken, yet it is published as %+v", standIn)
	}
	check(t, squatter.Close())
	testenv.Eventually(t, "the port has gone back", func() error {
		port := c.AwaitPublished(t, publish.LoadBalancer, ns.Name+"/web")
		return unless(port.Problem == "" && port.Address.String() == squatter.Addr().String(), "it is %+v", port)
	})
	for _, address := range []string{squatter.Addr().String(), standIn.Address.String()} {
		testenv.Eventually(t, address+" answers", func() error {
			body, err := rig.Get("http://" + address)
			return unless(body == "web", "it gives %q, %v", body, err)
		})
	}
}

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
	port := 30100
	squatter, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	for ; err != nil && port < 30200; squatter, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)) {
		port++
	}
	check(t, err)
	defer squatter.Close()
	ns.Kubectl("run", "web", "--image", rig.Toolbox, "--labels", "app=web", "--", "serve", ":80")
	ns.Kubectl("create", "service", "nodeport", "web", "--tcp", "80", "--node-port", fmt.Sprint(port))
	ns.AwaitReady("app=web", 1)
	standIn := c.AwaitPublished(t, publish.NodePort, ns.Name+"/web")
	if standIn.Problem == "" {
		t.Fatalf("the port is taken, yet it is published as %+v", standIn)
	}
	check(t, squatter.Close())
	testenv.Eventually(t, "the port has gone back", func() error {
		port := c.AwaitPublished(t, publish.NodePort, ns.Name+"/web")
		return unless(port.Problem == "" && port.Address.String() == squatter.Addr().String(), "it is %+v", port)
	})
	for _, address := range []string{squatter.Addr().String(), standIn.Address.String()} {
		testenv.Eventually(t, address+" answers", func() error {
			body, err := rig.Get("http://" + address)
			return unless(body == "web", "it gives %q, %v", body, err)
		})
	}
}

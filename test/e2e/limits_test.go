package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/limit/limittest"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/textfile/savedas"
	"github.com/coracle/coracle/test/rig"
)

func TestTooManyNodesAreRefusedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	c := rig.New(t)
	config := "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n- {}\n" + strings.Repeat("- role: worker\n", 100)
	for _, refused := range []struct{ flag, value, want string }{
		{"--workers", "100", "1 to 100 nodes"},
		{"--nodes", "2000000000", "1 to 100 nodes"},
		{"--config", savedas.File(t, []byte(config)), "1 to 100 nodes"},
		{"--simulated", "10001", "10000 simulated nodes"},
	} {
		if _, err := c.Try("coracle", "up", refused.flag, refused.value); err == nil || !strings.Contains(err.Error(), refused.want) {
			t.Errorf("%s %s gave %v", refused.flag, refused.value, err)
		}
	}
}

func TestTheAPIRefusesWhatIsPastItsLimitsAndGoesOn(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "0")
	ns := c.Namespace(t)

	t.Run("bodies", func(t *testing.T) {
		laughs := "kind: ConfigMap\napiVersion: v1\na0: &a0 ha\n"
		for i := range 30 {
			laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
		}
		deep := `{"kind": "ConfigMap", "apiVersion": "v1", "a": ` + strings.Repeat("[", 1<<20)
		for _, body := range []struct{ format, text, want string }{{"yaml", laughs, "excessive aliasing"}, {"yaml", deep, "max depth"}, {"json", deep, "max depth"}} {
			err := c.Client.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("configmaps").
				SetHeader("Content-Type", "application/"+body.format).Body([]byte(body.text)).Do(t.Context()).Error()
			if err == nil || !strings.Contains(err.Error(), body.want) {
				t.Errorf("%s gave %.200v, want %q", body.format, err, body.want)
			}
		}
	})

	t.Run("writes", func(t *testing.T) {
		token, err := c.Client.CoreV1().ServiceAccounts(ns.Name).CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		it.Check(t, err)
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = token.Status.Token
		client, err := rest.HTTPClientFor(config)
		it.Check(t, err)
		defer client.CloseIdleConnections()
		warm, err := client.Get(config.Host + "/version") // so that the rest share a connection
		it.Check(t, err)
		it.Check(t, warm.Body.Close())

		const most = 1000
		ctx, giveUp := context.WithCancel(t.Context())
		var open sync.WaitGroup
		defer open.Wait()
		defer giveUp()
		answers := make(chan string, most+1)
		for range most + 1 {
			body, unsent := io.Pipe()
			context.AfterFunc(ctx, func() { _ = unsent.Close() })
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, config.Host+"/apis/authentication.k8s.io/v1/selfsubjectreviews", body)
			it.Check(t, err)
			open.Go(func() {
				if response, err := client.Do(request); err != nil {
					answers <- err.Error()
				} else {
					answers <- response.Status
					_ = response.Body.Close() // only the status matters
				}
			})
		}
		if got := <-answers; got != "429 Too Many Requests" || len(answers) > 0 {
			t.Errorf("of %d writes whose bodies never come, the first of %d to end got %s", most+1, 1+len(answers), got)
		}
		ns.Kubectl("create", "configmap", "an-administrator-still-can")
	})

	t.Run("connections", func(t *testing.T) {
		address := strings.TrimPrefix(c.Config.Host, "https://")
		limittest.Connections(t, 10_000, func() (net.Conn, error) { return net.Dial("tcp", address) }, func() error {
			conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
			if err != nil {
				return err
			}
			return conn.Close()
		})
	})
}

package control

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/limit/limittest"
	"github.com/coracle/coracle/internal/linux/unixsock"
)

func TestCallersPastTheLimitAreRefused(t *testing.T) {
	dir := spec.Dir(filepath.Join(t.TempDir(), strings.Repeat("긴 경로, a:b ", 12)))
	if err := os.MkdirAll(dir.Run(), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- Serve(t.Context(), listener, func(Request) (State, error) { return State{}, nil }) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	limittest.Connections(t, maxCallers, func() (net.Conn, error) { return unixsock.Dial(t.Context(), socket(dir)) }, func() error {
		_, err := Ask(t.Context(), dir, Request{Action: Look})
		return err
	})
}

func TestARequestPastTheLimitIsNotCarriedOut(t *testing.T) {
	got := answer(strings.NewReader(`{"node": "`+strings.Repeat("a", maxRequest)+`"}`), func(Request) (State, error) {
		t.Error("it was carried out")
		return State{}, nil
	})
	if !strings.HasPrefix(got.Error, "read the request") {
		t.Errorf("got %+v", got)
	}
}

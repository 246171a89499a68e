package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"
)

// This file has what a server on another machine cannot do by itself.

// tunnel joins the caller to a TCP port of one of this node's pods, for webhooks, aggregated APIs and the proxies.
func (s *Server) tunnel(w http.ResponseWriter, r *http.Request) {
	to, err := netip.ParseAddrPort(r.PathValue("address"))
	// The range's first host is the machine itself.
	if pods := s.config.PodRange; err != nil || !pods.Contains(to.Addr()) || !pods.Addr().Next().Less(to.Addr()) {
		fail(w, http.StatusBadRequest, fmt.Errorf("%.80q is not the ADDRESS:PORT of a pod on node %s", r.PathValue("address"), s.config.Node))
		return
	}
	pod, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(r.Context(), "tcp4", to.String())
	if err != nil {
		fail(w, http.StatusBadGateway, err)
		return
	}
	defer pod.Close()
	caller, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		fail(w, http.StatusBadRequest, fmt.Errorf("a tunnel needs HTTP/1.1: %w", err))
		return
	}
	// Whichever end stops first ends both, and neither has anyone left to tell.
	end := func() { _, _ = caller.Close(), pod.Close() }
	defer context.AfterFunc(r.Context(), end)()
	var back sync.WaitGroup
	defer back.Wait()
	defer end()
	back.Go(func() {
		defer end()
		const accepted = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
		_, _ = io.Copy(caller, io.MultiReader(strings.NewReader(accepted), pod))
	})
	_, _ = io.Copy(pod, buffered)
}

// removeVolume deletes a reclaimed local-path volume. Pods can write there, so no link is followed out.
func (s *Server) removeVolume(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if name == "." || name == ".." || strings.Contains(name, "/") {
		fail(w, http.StatusBadRequest, fmt.Errorf("%.80q is not the name of a volume's directory", name))
		return
	}
	volumes, err := os.OpenRoot(s.config.Volumes)
	if err == nil {
		defer volumes.Close()
		err = volumes.RemoveAll(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		fail(w, http.StatusInternalServerError, fmt.Errorf("remove volume %s: %w", name, err))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"

	"github.com/coracle/coracle/internal/runtime"
)

// streamIdleTimeout is the kubelet's default.
const streamIdleTimeout = 4 * time.Hour

var errNoPod = errors.New("pod does not exist")

func (s *Server) exec(w http.ResponseWriter, r *http.Request) {
	if id, options, ok := s.streamTarget(w, r); ok {
		remotecommand.ServeExec(w, r, streams{s.config.Runtime}, "", "", id, r.URL.Query()["command"], options,
			streamIdleTimeout, remotecommand.DefaultStreamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	}
}

func (s *Server) attach(w http.ResponseWriter, r *http.Request) {
	if id, options, ok := s.streamTarget(w, r); ok {
		remotecommand.ServeAttach(w, r, streams{s.config.Runtime}, "", "", id, options,
			streamIdleTimeout, remotecommand.DefaultStreamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	}
}

// streamTarget finds the running container that a request names, or answers that there is none.
func (s *Server) streamTarget(w http.ResponseWriter, r *http.Request) (id string, options *remotecommand.Options, ok bool) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return "", nil, false
	}
	pod, ok := s.pod(r)
	if !ok {
		fail(w, http.StatusNotFound, errNoPod)
		return "", nil, false
	}
	status, _ := containerStatus(pod, r.PathValue("container"))
	id = runtimeID(status.ContainerID)
	if now, err := s.config.Runtime.ContainerStatus(r.Context(), id, false); err != nil || now.Status.State != cri.ContainerState_CONTAINER_RUNNING {
		fail(w, http.StatusInternalServerError, fmt.Errorf("container not found (%q)", r.PathValue("container")))
		return "", nil, false
	}
	return id, options, true
}

func (s *Server) portForward(w http.ResponseWriter, r *http.Request) {
	options, err := portforward.NewV4Options(r)
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	pod, ok := s.pod(r)
	if !ok {
		fail(w, http.StatusNotFound, errNoPod)
		return
	}
	ready := &cri.PodSandboxFilter{State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY}}
	sandboxes, err := s.config.Runtime.ListPodSandbox(r.Context(), ready)
	if err != nil {
		fail(w, http.StatusInternalServerError, err)
		return
	}
	for _, sandbox := range sandboxes {
		if sandbox.Metadata.Uid == string(pod.UID) {
			portforward.ServePortForward(w, r, streams{s.config.Runtime}, sandbox.Id, "", options,
				streamIdleTimeout, remotecommand.DefaultStreamCreationTimeout, portforward.SupportedProtocols)
			return
		}
	}
	fail(w, http.StatusInternalServerError, fmt.Errorf("pod not found (%q)", pod.Name+"_"+pod.Namespace))
}

// streams gives the runtime the shape that cri-streaming's handlers call.
type streams struct{ runtime runtime.Streams }

func (s streams) ExecInContainer(ctx context.Context, _, _, id string, cmd []string, in io.Reader, out, errs io.WriteCloser,
	tty bool, resize <-chan remotecommand.TerminalSize, _ time.Duration) error {
	return s.runtime.Exec(ctx, id, cmd, in, out, errs, tty, resize)
}

func (s streams) AttachContainer(ctx context.Context, _, _, id string, in io.Reader, out, errs io.WriteCloser,
	tty bool, resize <-chan remotecommand.TerminalSize) error {
	return s.runtime.Attach(ctx, id, in, out, errs, tty, resize)
}

func (s streams) PortForward(ctx context.Context, sandboxID, _ string, port int32, stream io.ReadWriteCloser) error {
	return s.runtime.PortForward(ctx, sandboxID, port, stream)
}

// upgraded ends a request's context when its client hangs up, and hangs up when
// the server stops. net/http does neither once a handler has taken the connection.
func upgraded(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		h := &hijacker{ResponseWriter: w, server: r.Context(), hungUp: cancel}
		handler(h, r.WithContext(ctx))
		if h.release != nil {
			h.release() // the stream closes the connection, once its last output has gone
		}
	}
}

type hijacker struct {
	http.ResponseWriter
	server  context.Context
	hungUp  func()
	release func() bool
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.release = context.AfterFunc(h.server, func() { _ = conn.Close() })
	// Reading through buffered any further would let net/http cancel the request on its own.
	early, err := buffered.Peek(buffered.Reader.Buffered())
	watched := watchedConn{Conn: conn, in: io.MultiReader(bytes.NewReader(early), conn), hungUp: h.hungUp}
	return watched, bufio.NewReadWriter(bufio.NewReader(watched), buffered.Writer), err
}

type watchedConn struct {
	net.Conn
	in     io.Reader
	hungUp func()
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if err != nil {
		c.hungUp()
	}
	return n, err
}

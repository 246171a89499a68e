package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilexec "k8s.io/utils/exec"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/runtime"
)

// maxOutput bounds what is read from a command or a response.
const maxOutput = 10 << 10

// Target is the container to check.
type Target struct {
	Pod         *v1.Pod
	Container   *v1.Container
	ContainerID string
	PodIP       string
	// Type is empty for a lifecycle hook.
	Type Type
}

// Checker makes one attempt, of a probe or a hook. A zero timeout is none.
type Checker interface {
	Check(ctx context.Context, target Target, handler v1.ProbeHandler, timeout time.Duration) Result
}

// Execer runs a command in a container.
type Execer interface {
	ExecSync(ctx context.Context, id string, cmd []string, timeout time.Duration) (stdout, stderr []byte, err error)
}

// Prober is the Checker of real containers. It runs in the node's network namespace.
type Prober struct {
	Runtime Execer
	// UserAgent is kube-probe/MAJOR.MINOR, which applications filter their logs by.
	UserAgent string
}

// Check implements Checker.
func (p Prober) Check(ctx context.Context, target Target, handler v1.ProbeHandler, timeout time.Duration) Result {
	if handler.Exec != nil {
		return p.exec(ctx, target, handler.Exec.Command, timeout)
	}
	switch {
	case handler.HTTPGet != nil:
		return p.get(ctx, target, handler.HTTPGet, timeout)
	case handler.TCPSocket != nil:
		return connect(ctx, target, handler.TCPSocket, timeout)
	case handler.GRPC != nil:
		return p.askHealth(ctx, target, handler.GRPC, timeout)
	}
	return unknown(errors.New("the probe has no handler"))
}

func failure(format string, args ...any) Result {
	return Result{Outcome: Failure, Output: fmt.Sprintf(format, args...)}
}

func unknown(err error) Result { return Result{Outcome: Unknown, Output: err.Error()} }

func (p Prober) exec(ctx context.Context, target Target, command []string, timeout time.Duration) Result {
	stdout, stderr, err := p.Runtime.ExecSync(ctx, target.ContainerID, command, timeout)
	output := string(stdout[:min(len(stdout), maxOutput)])
	output += string(stderr[:min(len(stderr), maxOutput-len(output))])
	var exit utilexec.ExitError
	switch {
	case err == nil:
		return Result{Outcome: Success, Output: output}
	case errors.Is(err, runtime.ErrTimeout):
		return failure("command timed out: %q timed out after %s", strings.Join(command, " "), timeout)
	case errors.As(err, &exit):
		return Result{Outcome: Failure, Output: output, ExitCode: exit.ExitStatus()}
	}
	return unknown(err)
}

// address resolves a port's name, and takes the pod's address unless the probe names a host.
func (t Target) address(host string, port intstr.IntOrString) (string, error) {
	if host == "" {
		host = t.PodIP
	}
	if host == "" {
		return "", errors.New("the pod has no address")
	}
	number := port.IntValue()
	for _, named := range t.Container.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			number = int(named.ContainerPort)
		}
	}
	if number < 1 || number > 65535 {
		return "", fmt.Errorf("container %s has no port %q", t.Container.Name, port.String())
	}
	return net.JoinHostPort(host, strconv.Itoa(number)), nil
}

// dial lingers for a second at most, so that probes do not fill the node's connection table.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(1) // The probe works without it.
	}
	return conn, err
}

func connect(ctx context.Context, target Target, action *v1.TCPSocketAction, timeout time.Duration) Result {
	address, err := target.address(action.Host, action.Port)
	if err != nil {
		return unknown(err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return failure("%v", err)
	}
	defer conn.Close()
	return Result{Outcome: Success}
}

func (p Prober) askHealth(ctx context.Context, target Target, action *v1.GRPCAction, timeout time.Duration) Result {
	address, err := target.address("", intstr.FromInt32(action.Port))
	if err != nil {
		return unknown(err)
	}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithUserAgent(p.UserAgent),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "tcp", address) }))
	if err != nil {
		return unknown(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	switch code := status.Code(err); {
	case code == codes.Unavailable:
		return failure("timeout: failed to connect service %q within %v: %s", address, timeout, status.Convert(err).Message())
	case code == codes.Unimplemented:
		return failure("error: this server does not implement the grpc health protocol (grpc.health.v1.Health): %s", status.Convert(err).Message())
	case code == codes.DeadlineExceeded:
		return failure("timeout: health rpc did not complete within %v", timeout)
	case err != nil:
		return failure("error: health rpc probe failed: %v", err)
	case response.GetStatus() != health.HealthCheckResponse_SERVING:
		return failure("service unhealthy (responded with %q)", response.GetStatus())
	}
	return Result{Outcome: Success}
}

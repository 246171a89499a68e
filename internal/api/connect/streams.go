package connect

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	upgrade "k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/coracle/coracle/internal/podrefs"
)

func (c connector) exec(ctx context.Context, name string, o *corev1.PodExecOptions, responder rest.Responder) (http.Handler, error) {
	streams := proxy.Options{Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, Tty: o.TTY}
	return c.terminal(ctx, "exec", name, o.Container, url.Values{corev1.ExecCommandParam: o.Command}, streams, responder)
}

func (c connector) attach(ctx context.Context, name string, o *corev1.PodAttachOptions, responder rest.Responder) (http.Handler, error) {
	streams := proxy.Options{Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, Tty: o.TTY}
	return c.terminal(ctx, "attach", name, o.Container, url.Values{}, streams, responder)
}

// terminal joins the client to a container's streams. Agents speak SPDY, so
// the newest WebSocket protocol is translated; the others pass through.
func (c connector) terminal(ctx context.Context, verb, name, container string, query url.Values, streams proxy.Options, responder rest.Responder,
) (http.Handler, error) {
	pod, err := c.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	if container, err = chooseContainer(pod, container); err != nil {
		return nil, err
	}
	for parameter, wanted := range map[string]bool{
		corev1.ExecStdinParam: streams.Stdin, corev1.ExecStdoutParam: streams.Stdout, corev1.ExecStderrParam: streams.Stderr, corev1.ExecTTYParam: streams.Tty,
	} {
		if wanted {
			query.Set(parameter, "1")
		}
	}
	location, err := c.locate(pod, verb, container, query)
	if err != nil {
		return nil, err
	}
	translated := proxy.NewStreamTranslatorHandler(location, c.Agents, 0, streams)
	return proxy.NewTranslatingHandler(c.upgraded(location, responder), translated, wsstream.IsWebSocketRequestWithStreamCloseProtocol), nil
}

func (c connector) portForward(ctx context.Context, name string, o *corev1.PodPortForwardOptions, responder rest.Responder) (http.Handler, error) {
	pod, err := c.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	query := url.Values{}
	for _, port := range o.Ports {
		query.Add(corev1.PortHeader, strconv.Itoa(int(port)))
	}
	location, err := c.locate(pod, "portForward", "", query)
	if err != nil {
		return nil, err
	}
	plain := c.upgraded(location, responder)
	return proxy.NewTranslatingHandler(plain, proxy.NewTunnelingHandler(plain), wsstream.IsWebSocketRequestWithTunnelingProtocol), nil
}

func (c connector) upgraded(location *url.URL, responder rest.Responder) http.Handler {
	return upgrade.NewUpgradeAwareHandler(location, c.Agents, false, true, upgrade.NewErrorResponder(responder))
}

func (c connector) pod(ctx context.Context, name string) (*corev1.Pod, error) {
	obj, err := c.pods.Get(ctx, name, &metav1.GetOptions{})
	pod, _ := obj.(*corev1.Pod)
	return pod, err
}

// locate gives the address at which a pod's agent serves a verb.
func (c connector) locate(pod *corev1.Pod, verb, container string, query url.Values) (*url.URL, error) {
	if pod.Spec.NodeName == "" {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
	}
	location, err := c.agent(pod.Spec.NodeName)
	if err != nil {
		return nil, err
	}
	location.Path, location.RawQuery = path.Join("/", verb, pod.Namespace, pod.Name, container), query.Encode()
	return location, nil
}

func chooseContainer(pod *corev1.Pod, asked string) (string, error) {
	var names []string
	for container := range podrefs.Containers(&pod.Spec) {
		names = append(names, container.Name)
	}
	switch {
	case asked == "" && len(pod.Spec.Containers) == 1:
		return pod.Spec.Containers[0].Name, nil
	case asked == "":
		return "", apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %s", pod.Name, names))
	case !slices.Contains(names, asked):
		return "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s", asked, pod.Name))
	}
	return asked, nil
}

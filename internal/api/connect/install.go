package connect

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Install adds the subresources that open a connection.
func Install(stores kind.Stores, network *Network) {
	core := corev1.SchemeGroupVersion
	c := connector{Network: network, pods: stores[core]["pods"].(rest.Getter)}
	stores.Add(core, "pods/log", logs{c})
	stores.Add(core, "pods/exec", stream(c.exec))
	stores.Add(core, "pods/attach", stream(c.attach))
	stores.Add(core, "pods/portforward", stream(c.portForward))
	stores.Add(core, "pods/proxy", proxied(c.proxyPod))
	stores.Add(core, "services/proxy", proxied(c.proxyService))
	stores.Add(core, "nodes/proxy", proxied(c.proxyNode))
}

type connector struct {
	*Network
	pods rest.Getter
}

// connecter serves a subresource whose options are a *T.
type connecter[T any] struct {
	methods []string
	// subpath gives the rest of the URL to the options' Path.
	subpath bool
	connect connectFunc[T]
}

type connectFunc[T any] func(ctx context.Context, name string, options *T, responder rest.Responder) (http.Handler, error)

func stream[T any](connect connectFunc[T]) connecter[T] {
	return connecter[T]{methods: []string{"GET", "POST"}, connect: connect}
}

func proxied[T any](connect connectFunc[T]) connecter[T] {
	return connecter[T]{methods: []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}, subpath: true, connect: connect}
}

func (connecter[T]) New() runtime.Object { return any(new(T)).(runtime.Object) }

func (connecter[T]) Destroy() {}

func (c connecter[T]) ConnectMethods() []string { return c.methods }

func (c connecter[T]) NewConnectOptions() (runtime.Object, bool, string) {
	if c.subpath {
		return c.New(), true, "path"
	}
	return c.New(), false, ""
}

func (c connecter[T]) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	return c.connect(ctx, name, any(options).(*T), responder)
}

// AddToScheme teaches a scheme to read the subresources' options from a query.
func AddToScheme(scheme *runtime.Scheme) error {
	return ReadFromQuery(scheme,
		&corev1.PodLogOptions{}, &corev1.PodExecOptions{}, &corev1.PodAttachOptions{}, &corev1.PodPortForwardOptions{},
		&corev1.PodProxyOptions{}, &corev1.ServiceProxyOptions{}, &corev1.NodeProxyOptions{},
	)
}

// ReadFromQuery teaches a scheme to read these types of options from a query.
func ReadFromQuery(scheme *runtime.Scheme, types ...runtime.Object) error {
	for _, options := range types {
		err := scheme.AddConversionFunc(&url.Values{}, options, func(in, out any, scope conversion.Scope) error {
			return readQuery(*in.(*url.Values), reflect.ValueOf(out).Elem(), scope)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readQuery sets each field from the parameter of its JSON name.
func readQuery(query url.Values, options reflect.Value, scope conversion.Scope) error {
	for field, value := range options.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if given := query[name]; name != "" && len(given) > 0 {
			if err := readParameter(given, value.Addr().Interface(), scope); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func readParameter(given []string, into any, scope conversion.Scope) error {
	switch into := into.(type) {
	case *[]string:
		*into = given
	case *string:
		*into = given[0]
	case **string:
		*into = &given[0]
	case *bool:
		return runtime.Convert_Slice_string_To_bool(&given, into, scope)
	case **int64:
		return runtime.Convert_Slice_string_To_Pointer_int64(&given, into, scope)
	case **metav1.Time:
		return metav1.Convert_Slice_string_To_Pointer_v1_Time(&given, into, scope)
	case *[]int32:
		return metav1.Convert_Slice_string_To_Slice_int32(&given, into, scope)
	default:
		return fmt.Errorf("cannot read a %T from a query", into)
	}
	return nil
}

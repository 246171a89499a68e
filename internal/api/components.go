package api

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/table"
)

// The kind is deprecated, but tutorials still run `kubectl get componentstatuses`.
type (
	componentStatus     = corev1.ComponentStatus
	componentStatusList = corev1.ComponentStatusList
)

// components reports on etcd, the scheduler and the controllers. The last two
// share the server's process, which ends if either does, so only etcd is probed.
type components struct {
	rest.TableConvertor
	checkStore func(context.Context) error
}

func newComponents(checkStore func(context.Context) error) components {
	columns := []table.Column{table.Name, table.Text("Status"), table.Text("Message"), table.Text("Error")}
	return components{table.New(columns, func(c *componentStatus) []any {
		health, status := c.Conditions[0], "Unhealthy"
		if health.Status == corev1.ConditionTrue {
			status = "Healthy"
		}
		return []any{c.Name, status, health.Message, health.Error}
	}, nil), checkStore}
}

func (components) New() runtime.Object     { return &componentStatus{} }
func (components) NewList() runtime.Object { return &componentStatusList{} }
func (components) Destroy()                {}
func (components) NamespaceScoped() bool   { return false }
func (components) GetSingularName() string { return "componentstatus" }
func (components) ShortNames() []string    { return []string{"cs"} }

func (c components) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	list := &componentStatusList{}
	for _, status := range c.probe(ctx) {
		if (options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set{})) &&
			(options.FieldSelector == nil || options.FieldSelector.Matches(fields.Set{"metadata.name": status.Name})) {
			list.Items = append(list.Items, status)
		}
	}
	return list, nil
}

func (c components) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	for _, status := range c.probe(ctx) {
		if status.Name == name {
			return &status, nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource("componentstatuses"), name)
}

func (c components) probe(ctx context.Context) []componentStatus {
	status := func(name string, err error) componentStatus {
		health := corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionTrue, Message: "ok"}
		if err != nil {
			health = corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionFalse, Error: err.Error()}
		}
		return componentStatus{ObjectMeta: metav1.ObjectMeta{Name: name}, Conditions: []corev1.ComponentCondition{health}}
	}
	return []componentStatus{status("controller-manager", nil), status("etcd-0", c.checkStore(ctx)), status("scheduler", nil)}
}

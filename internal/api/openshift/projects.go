package openshift

import (
	"context"
	"errors"
	"maps"
	"slices"

	projectv1 "github.com/openshift/api/project/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/api/kinds/table"
)

const (
	displayNameAnnotation = "openshift.io/display-name"
	descriptionAnnotation = "openshift.io/description"
)

// projects shows each user the namespaces that they have a role in. It stores nothing of its own.
type projects struct {
	rest.TableConvertor
	client     kubernetes.Interface
	authorizer authorizer.Authorizer
}

func projectTable() rest.TableConvertor {
	return table.New([]table.Column{table.Name, table.Text("Display Name"), table.Text("Status")}, func(p *projectv1.Project) []any {
		return []any{p.Name, p.Annotations[displayNameAnnotation], string(p.Status.Phase)}
	}, nil)
}

func (*projects) New() runtime.Object     { return &projectv1.Project{} }
func (*projects) NewList() runtime.Object { return &projectv1.ProjectList{} }
func (*projects) Destroy()                {}
func (*projects) NamespaceScoped() bool   { return false }
func (*projects) GetSingularName() string { return "project" }

func projectOf(namespace *corev1.Namespace) *projectv1.Project {
	project := &projectv1.Project{
		ObjectMeta: namespace.ObjectMeta,
		Spec:       projectv1.ProjectSpec{Finalizers: namespace.Spec.Finalizers},
		Status:     projectv1.ProjectStatus{Phase: namespace.Status.Phase, Conditions: namespace.Status.Conditions},
	}
	project.ManagedFields = nil
	return project
}

// answer turns the result of a request for a namespace into one for its project.
func answer(namespace *corev1.Namespace, err error) (runtime.Object, error) {
	if err != nil {
		return nil, err
	}
	return projectOf(namespace), nil
}

// sees and administers go by what Kubernetes' view and admin roles allow inside a namespace.
func (p *projects) sees(ctx context.Context, name string) error {
	return p.may(ctx, name, authorizer.AttributesRecord{Verb: "get", Resource: "namespaces", Name: name}, "you have no role in this project")
}

func (p *projects) administers(ctx context.Context, name string) error {
	return p.may(ctx, name, authorizer.AttributesRecord{Verb: "create", APIGroup: rbacv1.GroupName, Resource: "rolebindings"}, "you are not an admin of this project")
}

func (p *projects) may(ctx context.Context, name string, act authorizer.AttributesRecord, refusal string) error {
	act.User, _ = request.UserFrom(ctx)
	act.Namespace, act.ResourceRequest = name, true
	if decision, _, err := p.authorizer.Authorize(ctx, act); decision != authorizer.DecisionAllow {
		return apierrors.NewForbidden(projectv1.GroupVersion.WithResource("projects").GroupResource(), name, errors.Join(errors.New(refusal), err))
	}
	return nil
}

func (p *projects) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	if err := p.sees(ctx, name); err != nil {
		return nil, err
	}
	return answer(p.client.CoreV1().Namespaces().Get(ctx, name, *options))
}

func listOptions(in *internalversion.ListOptions) (out metav1.ListOptions, err error) {
	err = internalversion.Convert_internalversion_ListOptions_To_v1_ListOptions(in, &out, nil)
	// A page's token would give away the name of a project that the user may not see.
	out.Limit, out.Continue = 0, ""
	return out, err
}

func (p *projects) List(ctx context.Context, asked *internalversion.ListOptions) (runtime.Object, error) {
	options, err := listOptions(asked)
	if err != nil {
		return nil, err
	}
	namespaces, err := p.client.CoreV1().Namespaces().List(ctx, options)
	if err != nil {
		return nil, err
	}
	list := &projectv1.ProjectList{ListMeta: namespaces.ListMeta}
	for _, namespace := range namespaces.Items {
		if p.sees(ctx, namespace.Name) == nil {
			list.Items = append(list.Items, *projectOf(&namespace))
		}
	}
	return list, nil
}

func (p *projects) Watch(ctx context.Context, asked *internalversion.ListOptions) (watch.Interface, error) {
	options, err := listOptions(asked)
	if err != nil {
		return nil, err
	}
	namespaces, err := p.client.CoreV1().Namespaces().Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	// A user's role goes before the namespace does, so those seen at any time since the start stay in view.
	seen := map[string]bool{}
	if list, err := p.List(ctx, &internalversion.ListOptions{LabelSelector: asked.LabelSelector, FieldSelector: asked.FieldSelector}); err == nil {
		for _, project := range list.(*projectv1.ProjectList).Items {
			seen[string(project.UID)] = true
		}
	}
	events := make(chan watch.Event)
	projects := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer namespaces.Stop()
		for event := range namespaces.ResultChan() {
			if namespace, ok := event.Object.(*corev1.Namespace); ok {
				if event.Type != watch.Bookmark && !seen[string(namespace.UID)] && p.sees(ctx, namespace.Name) != nil {
					continue
				}
				seen[string(namespace.UID)], event.Object = true, projectOf(namespace)
			}
			select {
			case events <- event:
			case <-projects.StopChan():
				return
			}
		}
	}()
	return projects, nil
}

func (p *projects) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	if err := admit(ctx, obj); err != nil {
		return nil, err
	}
	asked := obj.(*projectv1.Project)
	meta := metav1.ObjectMeta{Name: asked.Name, GenerateName: asked.GenerateName, Labels: asked.Labels, Annotations: asked.Annotations, Finalizers: asked.Finalizers}
	return answer(p.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{DryRun: options.DryRun}))
}

// Update changes only the display name and description: other labels and annotations of a namespace carry policy.
func (p *projects) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	admit rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	if err := p.administers(ctx, name); err != nil {
		return nil, false, err
	}
	namespace, err := p.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, false, err
	}
	old := projectOf(namespace)
	obj, err := info.UpdatedObject(ctx, old.DeepCopy())
	if err != nil {
		return nil, false, err
	}
	project := obj.(*projectv1.Project)
	if errs := validateProjectUpdate(project, old); len(errs) > 0 {
		return nil, false, apierrors.NewInvalid(schema.GroupKind{Group: projectv1.GroupName, Kind: "Project"}, name, errs)
	}
	if err := admit(ctx, project, old); err != nil {
		return nil, false, err
	}
	namespace.Annotations, namespace.ResourceVersion = project.Annotations, project.ResourceVersion
	obj, err = answer(p.client.CoreV1().Namespaces().Update(ctx, namespace, metav1.UpdateOptions{DryRun: options.DryRun}))
	return obj, false, err
}

func validateProjectUpdate(project, old *projectv1.Project) (errs field.ErrorList) {
	const immutable = "field is immutable, try updating the namespace"
	fixed := func(p *projectv1.Project) map[string]string {
		annotations := maps.Clone(p.Annotations)
		for _, key := range []string{displayNameAnnotation, descriptionAnnotation, corev1.LastAppliedConfigAnnotation} {
			delete(annotations, key)
		}
		return annotations
	}
	if !maps.Equal(fixed(project), fixed(old)) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "annotations"), fixed(project), immutable))
	}
	if !maps.Equal(project.Labels, old.Labels) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "labels"), project.Labels, immutable))
	}
	if !slices.Equal(project.Finalizers, old.Finalizers) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "finalizers"), project.Finalizers, immutable))
	}
	if !slices.Equal(project.Spec.Finalizers, old.Spec.Finalizers) {
		errs = append(errs, field.Invalid(field.NewPath("spec", "finalizers"), project.Spec.Finalizers, immutable))
	}
	return errs
}

func (p *projects) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if err := p.administers(ctx, name); err != nil {
		return nil, false, err
	}
	project, err := p.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, false, err
	}
	if err := admit(ctx, project); err != nil {
		return nil, false, err
	}
	if err := p.client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{DryRun: options.DryRun, Preconditions: options.Preconditions}); err != nil {
		return nil, false, err
	}
	return &metav1.Status{Status: metav1.StatusSuccess}, false, nil
}

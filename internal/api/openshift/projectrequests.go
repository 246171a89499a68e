package openshift

import (
	"context"
	"errors"
	"fmt"
	"strings"

	projectv1 "github.com/openshift/api/project/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

// projectRequests serves `oc new-project`: it makes a project, with the user as its admin.
type projectRequests struct {
	rest.TableConvertor
	projects *projects
}

func (projectRequests) New() runtime.Object     { return &projectv1.ProjectRequest{} }
func (projectRequests) NewList() runtime.Object { return &metav1.Status{} }
func (projectRequests) Destroy()                {}
func (projectRequests) NamespaceScoped() bool   { return false }
func (projectRequests) GetSingularName() string { return "projectrequest" }

// List is how oc asks whether the user may request projects. Authorization has answered that by now.
func (projectRequests) List(context.Context, *internalversion.ListOptions) (runtime.Object, error) {
	return &metav1.Status{Status: metav1.StatusSuccess}, nil
}

func (r projectRequests) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	asked, resource := obj.(*projectv1.ProjectRequest), projectv1.GroupVersion.WithResource("projects").GroupResource()
	for _, reserved := range []string{"openshift", "kubernetes", "kube"} {
		if asked.Name == reserved || strings.HasPrefix(asked.Name, reserved+"-") {
			return nil, apierrors.NewForbidden(resource, asked.Name, fmt.Errorf("cannot request a project starting with %q", reserved+"-"))
		}
	}
	requester, _ := request.UserFrom(ctx)
	project := &projectv1.Project{ObjectMeta: metav1.ObjectMeta{Name: asked.Name, Annotations: map[string]string{
		displayNameAnnotation: asked.DisplayName, descriptionAnnotation: asked.Description, projectv1.ProjectRequesterAnnotation: requester.GetName(),
	}}}
	created, err := r.projects.Create(ctx, project, func(ctx context.Context, _ runtime.Object) error { return admit(ctx, asked) }, options)
	if apierrors.IsAlreadyExists(err) {
		return nil, apierrors.NewAlreadyExists(resource, asked.Name)
	}
	if err != nil || len(options.DryRun) > 0 {
		return created, err
	}
	// A project that nobody can enter or delete must not be left behind, even if the client has gone.
	ctx, client := context.WithoutCancel(ctx), r.projects.client
	if _, err := client.RbacV1().RoleBindings(asked.Name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "admin"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: requester.GetName()}},
	}, metav1.CreateOptions{}); err != nil {
		undo := client.CoreV1().Namespaces().Delete(ctx, asked.Name, metav1.DeleteOptions{})
		return nil, apierrors.NewInternalError(fmt.Errorf("make %s the admin of project %s: %w", requester.GetName(), asked.Name, errors.Join(err, undo)))
	}
	return created, nil
}

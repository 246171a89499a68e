// Package openshift serves OpenShift's projects and DeploymentConfigs, for `up --openshift`.
package openshift

import (
	osappsv1 "github.com/openshift/api/apps/v1"
	projectv1 "github.com/openshift/api/project/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/api/connect"
	"github.com/coracle/coracle/internal/api/kinds"
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Extension returns the two API groups, and the roles that go with them.
func Extension() api.Extension {
	return api.Extension{AddToScheme: addToScheme, Stores: newStores, Roles: roles(), Bindings: bindings()}
}

func addToScheme(scheme *runtime.Scheme) error {
	actions := []runtime.Object{&osappsv1.DeploymentRequest{}, &osappsv1.DeploymentConfigRollback{}, &osappsv1.DeploymentLog{}, &osappsv1.DeploymentLogOptions{}}
	// The package's own Install would also bring in extensions/v1beta1.
	scheme.AddKnownTypes(osappsv1.GroupVersion, append(actions, &osappsv1.DeploymentConfig{}, &osappsv1.DeploymentConfigList{})...)
	scheme.AddKnownTypes(kind.Internal(osappsv1.GroupName), actions...)
	metav1.AddToGroupVersion(scheme, osappsv1.GroupVersion)
	scheme.AddKnownTypes(kind.Internal(projectv1.GroupName), &projectv1.Project{}, &projectv1.ProjectList{}, &projectv1.ProjectRequest{})
	steps := runtime.NewSchemeBuilder(projectv1.Install, deploymentConfigs().Install, func(scheme *runtime.Scheme) error {
		return connect.ReadFromQuery(scheme, &osappsv1.DeploymentLogOptions{})
	})
	return steps.AddToScheme(scheme)
}

func newStores(backend api.Backend) (kind.Stores, error) {
	stores, err := kinds.NewStores(backend.Scheme, backend.Options, []kind.Kind{deploymentConfigs()})
	if err != nil {
		return nil, err
	}
	apps, core := osappsv1.GroupVersion, backend.Stores[corev1.SchemeGroupVersion]
	configs := stores[apps]["deploymentconfigs"].(*kind.Store)
	configs.UpdateStrategy = versionedUpdate{configs.UpdateStrategy}
	stores.Add(apps, "deploymentconfigs/instantiate", instantiate{configs})
	stores.Add(apps, "deploymentconfigs/rollback", rollback{configs, backend.Client})
	stores.Add(apps, "deploymentconfigs/log", logs{configs, backend.Client, core["pods/log"].(rest.GetterWithOptions)})

	projects := &projects{TableConvertor: projectTable(), client: backend.Client, authorizer: backend.Authorizer}
	stores.Add(projectv1.GroupVersion, "projects", projects)
	stores.Add(projectv1.GroupVersion, "projectrequests", projectRequests{projects.TableConvertor, projects})
	return stores, nil
}

func roles() []*rbacv1.ClusterRole {
	role := func(name, aggregateTo string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}
		if aggregateTo != "" {
			role.Labels = map[string]string{"rbac.authorization.k8s.io/aggregate-to-" + aggregateTo: "true"}
		}
		return role
	}
	apps, project := osappsv1.GroupName, projectv1.GroupName
	return []*rbacv1.ClusterRole{
		role("system:openshift:aggregate-to-view", "view",
			authz.Rule("get list watch", apps, "deploymentconfigs deploymentconfigs/log deploymentconfigs/scale deploymentconfigs/status")),
		role("system:openshift:aggregate-to-edit", "edit",
			authz.Rule("create delete deletecollection patch update", apps, "deploymentconfigs deploymentconfigs/scale"),
			authz.Rule("create", apps, "deploymentconfigs/instantiate deploymentconfigs/rollback")),
		// The store narrows these to the projects in which the user has a role.
		role("basic-user", "", authz.Rule("delete get list patch update watch", project, "projects")),
		role("self-provisioner", "", authz.Rule("create list", project, "projectrequests")),
	}
}

func bindings() []*rbacv1.ClusterRoleBinding {
	bind := func(role, group string) *rbacv1.ClusterRoleBinding {
		return &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: role + "s"},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
		}
	}
	return []*rbacv1.ClusterRoleBinding{bind("basic-user", user.AllAuthenticated), bind("self-provisioner", "system:authenticated:oauth")}
}

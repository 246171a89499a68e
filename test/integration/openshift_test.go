package integration

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
)

func newOpenShiftAdmin(t *testing.T) *apiUser {
	t.Parallel()
	c := startCluster(t, func(c *spec.Cluster) { c.OpenShift = true })
	c.simulateNumbered(t, 1)
	return (&apiUser{t: t, cluster: c, namespace: c.namespace(t)}).with(c.Config)
}

func TestUsersSeeAndDeleteOnlyTheirOwnProjects(t *testing.T) {
	admin := newOpenShiftAdmin(t)
	const request, project = "project.openshift.io/v1 ProjectRequest ", "project.openshift.io/v1 Project shop"
	alice, bob := admin.as("alice", "system:authenticated:oauth"), admin.as("bob")
	bob.refused(request+"shop", "", "forbidden")
	alice.refused(request+"kube-mine", "", `cannot request a project starting with "kube-"`)
	alice.refused(request+"Not_A_Name", "", "metadata.name")
	alice.want(alice.create(request+"shop", "displayName: Shop"), `{.kind} {.metadata.annotations.openshift\.io/requester}`, "Project alice")
	alice.refused(request+"shop", "", "already exists")

	for user, want := range map[*apiUser]int{alice: 1, bob: 0} {
		client, _ := user.parse(project, "")
		if got := must(client.List(t.Context(), metav1.ListOptions{}))(t).Items; len(got) != want {
			t.Errorf("a user sees %v, want %d projects", got, want)
		}
	}
	_, err := bob.get(project)
	wantRefusal(t, err, "you have no role in this project")
	alice.namespace = "shop"
	alice.create(rbacV1+"RoleBinding bob", bindingOf("ClusterRole", "edit", "bob"))
	must(bob.get(project))(t)
	wantRefusal(t, bob.delete(project), "you are not an admin of this project")

	must(alice.patch(project, "metadata: {annotations: {openshift.io/description: things}}"))(t)
	_, err = alice.patch(project, "metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}")
	wantRefusal(t, err, "field is immutable")
	wantRefusal(t, admin.delete("project.openshift.io/v1 Project default"), "may not be deleted")
	check(t, alice.delete(project))
	admin.awaitGone("v1 Namespace shop")
}

func deploymentConfigSpec(fields string) string {
	return "spec: {replicas: 2, " + fields + " template: {metadata: {labels: {app: web}}, spec: {" + oneContainer + "}}}"
}

func TestDeploymentConfigIsValidatedAndWarnedOf(t *testing.T) {
	admin := newOpenShiftAdmin(t)
	const web = "apps.openshift.io/v1 DeploymentConfig web"
	for body, message := range map[string]string{
		"spec: {}": "spec.template: Required value",
		"spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c}]}}}":    "spec.template.spec.containers[0].image: Required value",
		deploymentConfigSpec("selector: {app: other},"):                                      "`selector` does not match template `labels`",
		deploymentConfigSpec("strategy: {type: Sideways},"):                                  "spec.strategy.type: Unsupported value",
		deploymentConfigSpec("strategy: {rollingParams: {maxSurge: 0, maxUnavailable: 0}},"): "cannot be 0 when maxSurge is 0",
		deploymentConfigSpec("minReadySeconds: 600,"):                                        "must be less than the deployment timeout (600s)",
	} {
		admin.refused(web, body, message)
	}
	admin.create(web, deploymentConfigSpec("strategy: {rollingParams: {pre: {failurePolicy: Abort}}},"))
	admin.wantWarning("spec.strategy.rollingParams.pre")
}

func TestDeploymentConfigWithoutTriggersWaitsToBeAsked(t *testing.T) {
	admin := newOpenShiftAdmin(t)
	const web = "apps.openshift.io/v1 DeploymentConfig web"
	admin.create(web, deploymentConfigSpec("triggers: [],"))
	admin.await(web, "{.status.observedGeneration} {.status.latestVersion}", "1 0")
	must(admin.patch(web, "status: {latestVersion: 1}"))(t)
	admin.await(web, "{.status.availableReplicas}", "2")
	must(admin.patch(web, newTemplate))(t)
	admin.await(web, "{.status.observedGeneration} {.status.latestVersion}", "3 1")
}

// Package dcrollout is how a DeploymentConfig's rollouts are recorded on ReplicationControllers,
// one for each version, in the form that oc reads. The API server and the controller share it.
package dcrollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	osappsv1 "github.com/openshift/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// LogAnnotation holds what OpenShift's deployer pod would have printed.
const LogAnnotation = "coracle.dev/rollout-log"

// Kind is that of a DeploymentConfig.
var Kind = osappsv1.GroupVersion.WithKind("DeploymentConfig")

// Name is that of the ReplicationController for a version.
func Name(config string, version int64) string { return config + "-" + strconv.FormatInt(version, 10) }

// Selector picks a DeploymentConfig's ReplicationControllers.
func Selector(config string) labels.Set {
	return labels.Set{osappsv1.DeploymentConfigAnnotation: config}
}

// Version returns the version that a ReplicationController runs, or zero.
func Version(rc *corev1.ReplicationController) int64 {
	version, err := strconv.ParseInt(rc.Annotations[osappsv1.DeploymentVersionAnnotation], 10, 64)
	if err != nil {
		return 0
	}
	return version
}

// Phase says how far a rollout has come.
func Phase(rc *corev1.ReplicationController) osappsv1.DeploymentStatus {
	return osappsv1.DeploymentStatus(rc.Annotations[osappsv1.DeploymentStatusAnnotation])
}

// Over reports whether a rollout is complete or has failed.
func Over(rc *corev1.ReplicationController) bool {
	return Phase(rc) == osappsv1.DeploymentStatusComplete || Phase(rc) == osappsv1.DeploymentStatusFailed
}

// Cancelled reports whether someone has asked for a rollout to stop.
func Cancelled(rc *corev1.ReplicationController) bool {
	return rc.Annotations[osappsv1.DeploymentCancelledAnnotation] == "true"
}

// New returns the empty ReplicationController for a DeploymentConfig's latest version.
func New(config *osappsv1.DeploymentConfig) (*corev1.ReplicationController, error) {
	snapshot := *config
	snapshot.SetGroupVersionKind(Kind)
	snapshot.ManagedFields, snapshot.Annotations = nil, maps.Clone(config.Annotations)
	delete(snapshot.Annotations, corev1.LastAppliedConfigAnnotation)
	encoded, err := json.Marshal(&snapshot)
	if err != nil {
		return nil, fmt.Errorf("encode DeploymentConfig %s: %w", config.Name, err)
	}
	name := Name(config.Name, config.Status.LatestVersion)
	unique := labels.Set{"deploymentconfig": config.Name, "deployment": name}
	origin := labels.Set{
		osappsv1.DeploymentConfigAnnotation:  config.Name,
		osappsv1.DeploymentVersionAnnotation: strconv.FormatInt(config.Status.LatestVersion, 10),
	}
	template := config.Spec.Template.DeepCopy()
	template.Labels, template.Annotations = labels.Merge(template.Labels, unique), labels.Merge(template.Annotations, origin)
	template.Annotations[osappsv1.DeploymentAnnotation] = name
	if details := config.Status.Details; details != nil {
		origin[osappsv1.DeploymentStatusReasonAnnotation] = details.Message
	}
	return &corev1.ReplicationController{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: config.Namespace, Name: name,
			Labels: labels.Merge(config.Labels, Selector(config.Name)),
			Annotations: labels.Merge(origin, labels.Set{
				osappsv1.DeploymentStatusAnnotation:        string(osappsv1.DeploymentStatusNew),
				osappsv1.DeploymentEncodedConfigAnnotation: string(encoded),
			}),
		},
		Spec: corev1.ReplicationControllerSpec{
			Replicas: new(int32(0)), MinReadySeconds: config.Spec.MinReadySeconds,
			Selector: labels.Merge(config.Spec.Selector, unique), Template: template,
		},
	}, nil
}

// Config returns the DeploymentConfig as it was when a ReplicationController was made from it.
func Config(rc *corev1.ReplicationController) (*osappsv1.DeploymentConfig, error) {
	var config osappsv1.DeploymentConfig
	if err := json.Unmarshal([]byte(rc.Annotations[osappsv1.DeploymentEncodedConfigAnnotation]), &config); err != nil {
		return nil, fmt.Errorf("read the annotation %s of ReplicationController %s: %w", osappsv1.DeploymentEncodedConfigAnnotation, rc.Name, err)
	}
	return &config, nil
}

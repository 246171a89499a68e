package openshift

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	osappsv1 "github.com/openshift/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/dcrollout"
)

// patience is how long a request waits for a version that was just asked for to begin.
const patience = 30 * time.Second

// logs serves `oc logs dc/NAME`: the application's log once a rollout is complete, and until then the rollout's own.
type logs struct {
	configs *kind.Store
	client  kubernetes.Interface
	pods    rest.GetterWithOptions
}

func (logs) New() runtime.Object { return &osappsv1.DeploymentLog{} }

func (logs) Destroy() {}

func (logs) NewGetOptions() (runtime.Object, bool, string) {
	return &osappsv1.DeploymentLogOptions{}, false, ""
}

func (l logs) Get(ctx context.Context, name string, obj runtime.Object) (runtime.Object, error) {
	options := obj.(*osappsv1.DeploymentLogOptions)
	dc, err := getConfig(ctx, l.configs, name)
	if err != nil {
		return nil, err
	}
	version, err := chooseVersion(dc, options)
	if err != nil {
		return nil, err
	}
	rc, err := l.rollout(ctx, dc, version, options.NoWait)
	if err != nil {
		return nil, err
	}
	if dcrollout.Phase(rc) == osappsv1.DeploymentStatusComplete {
		if log, err := l.applicationLog(ctx, rc, options); log != nil || err != nil {
			return log, err
		}
	}
	return &rolloutLog{client: l.client, rc: rc, options: options}, nil
}

func chooseVersion(dc *config, options *osappsv1.DeploymentLogOptions) (int64, error) {
	version := dc.Status.LatestVersion
	switch asked := options.Version; {
	case version == 0:
		return 0, apierrors.NewBadRequest(fmt.Sprintf("no deployment exists for deploymentConfig %q", dc.Name))
	case asked != nil && options.Previous:
		return 0, apierrors.NewBadRequest("cannot use previous when a version is specified")
	case asked != nil && (*asked < 1 || *asked > version):
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid version for deploymentConfig %q: %d", dc.Name, *asked))
	case asked != nil:
		return *asked, nil
	case options.Previous && version == 1:
		return 0, apierrors.NewBadRequest(fmt.Sprintf("no previous deployment exists for deploymentConfig %q", dc.Name))
	case options.Previous:
		return version - 1, nil
	}
	return version, nil
}

func (l logs) rollout(ctx context.Context, dc *config, version int64, noWait bool) (*corev1.ReplicationController, error) {
	name := dcrollout.Name(dc.Name, version)
	rc, err := l.client.CoreV1().ReplicationControllers(dc.Namespace).Get(ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) || noWait || version != dc.Status.LatestVersion {
		return rc, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for rc := range follow(ctx, l.client, dc.Namespace, name) {
		return rc, nil
	}
	return nil, err
}

// follow yields a ReplicationController and each change to it, until it is deleted or the watch ends.
func follow(ctx context.Context, client kubernetes.Interface, namespace, name string) iter.Seq[*corev1.ReplicationController] {
	return func(yield func(*corev1.ReplicationController) bool) {
		changes, err := client.CoreV1().ReplicationControllers(namespace).Watch(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
		})
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot follow a rollout", "namespace", namespace, "name", name)
			return
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if rc, ok := change.Object.(*corev1.ReplicationController); !ok || change.Type == watch.Deleted || !yield(rc) {
				return
			}
		}
	}
}

// applicationLog returns nil if the rollout has no pod.
func (l logs) applicationLog(ctx context.Context, rc *corev1.ReplicationController, o *osappsv1.DeploymentLogOptions) (runtime.Object, error) {
	list, err := l.client.CoreV1().Pods(rc.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(rc.Spec.Selector)})
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	best := slices.MinFunc(list.Items, func(a, b corev1.Pod) int {
		if (podutils.ByLogging{&a, &b}).Less(0, 1) {
			return -1
		}
		return 1
	})
	return l.pods.Get(ctx, best.Name, &corev1.PodLogOptions{
		Container: o.Container, Follow: o.Follow, SinceSeconds: o.SinceSeconds, SinceTime: o.SinceTime,
		Timestamps: o.Timestamps, TailLines: o.TailLines, LimitBytes: o.LimitBytes,
	})
}

// rolloutLog streams the lines that the controller adds to a rollout's annotation.
type rolloutLog struct {
	client  kubernetes.Interface
	rc      *corev1.ReplicationController
	options *osappsv1.DeploymentLogOptions
}

func (*rolloutLog) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (r *rolloutLog) DeepCopyObject() runtime.Object { return new(*r) }

func (r *rolloutLog) InputStream(ctx context.Context, _, _ string) (stream io.ReadCloser, flush bool, contentType string, err error) {
	reader, writer := io.Pipe()
	// It ends with the request, or when the server closes the stream.
	go func() { writer.CloseWithError(r.write(ctx, writer)) }()
	if limit := r.options.LimitBytes; limit != nil {
		return struct {
			io.Reader
			io.Closer
		}{io.LimitReader(reader, *limit), reader}, true, "text/plain", nil
	}
	return reader, true, "text/plain", nil
}

func (r *rolloutLog) write(ctx context.Context, w io.Writer) error {
	sent := r.rc.Annotations[dcrollout.LogAnnotation]
	lines := slices.Collect(strings.Lines(sent))
	if tail := r.options.TailLines; tail != nil && *tail >= 0 && *tail < int64(len(lines)) {
		lines = lines[int64(len(lines))-*tail:]
	}
	if _, err := io.WriteString(w, strings.Join(lines, "")); err != nil || !r.options.Follow || dcrollout.Over(r.rc) {
		return err
	}
	for rc := range follow(ctx, r.client, r.rc.Namespace, r.rc.Name) {
		log := rc.Annotations[dcrollout.LogAnnotation]
		if _, err := io.WriteString(w, strings.TrimPrefix(log, sent)); err != nil || dcrollout.Over(rc) {
			return err
		}
		sent = log
	}
	return nil
}

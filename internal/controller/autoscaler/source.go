package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	resourcemetrics "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	custommetrics "k8s.io/metrics/pkg/client/custom_metrics"
	externalmetrics "k8s.io/metrics/pkg/client/external_metrics"
)

// requestTimeout keeps a metrics adapter that hangs from holding a worker.
const requestTimeout = 30 * time.Second

// Source reads scales and metrics from any cluster.
type Source struct {
	mapper         *restmapper.DeferredDiscoveryRESTMapper
	scales         scale.ScalesGetter
	resources      resourcemetrics.PodMetricsesGetter
	custom         custommetrics.CustomMetricsClient
	customVersions custommetrics.AvailableAPIsGetter
	external       externalmetrics.ExternalMetricsClient
}

// NewSource builds the clients. It does no I/O.
func NewSource(config *rest.Config) (*Source, error) {
	config = rest.CopyConfig(config)
	// Custom resources and metrics adapters need not speak protobuf.
	config.ContentType, config.AcceptContentTypes, config.Timeout = runtime.ContentTypeJSON, "", requestTimeout
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	s := &Source{
		mapper:         restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(served)),
		customVersions: custommetrics.NewAvailableAPIsGetter(served),
	}
	s.custom = custommetrics.NewForConfig(config, s.mapper, s.customVersions)
	var errs [3]error
	s.scales, errs[0] = scale.NewForConfig(rest.CopyConfig(config), s.mapper, dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(served))
	s.resources, errs[1] = resourcemetrics.NewForConfig(config)
	s.external, errs[2] = externalmetrics.NewForConfig(config)
	return s, errors.Join(errs[:]...)
}

// resourceOf finds a kind's resource, asking again if the kind is newer than what is cached.
func (s *Source) resourceOf(ref autoscalingv2.CrossVersionObjectReference) (*meta.RESTMapping, error) {
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		return nil, err
	}
	kind := version.WithKind(ref.Kind).GroupKind()
	if mapping, err := s.mapper.RESTMapping(kind); err == nil {
		return mapping, nil
	}
	s.mapper.Reset()
	return s.mapper.RESTMapping(kind)
}

// Scale reads the scale of an autoscaler's target.
func (s *Source) Scale(ctx context.Context, hpa *autoscalingv2.HorizontalPodAutoscaler) (*autoscalingv1.Scale, error) {
	mapping, err := s.resourceOf(hpa.Spec.ScaleTargetRef)
	if err != nil {
		return nil, err
	}
	return s.scales.Scales(hpa.Namespace).Get(ctx, mapping.Resource.GroupResource(), hpa.Spec.ScaleTargetRef.Name, metav1.GetOptions{})
}

// setScale fails with a conflict if the target has changed since its scale was read.
func (s *Source) setScale(ctx context.Context, hpa *autoscalingv2.HorizontalPodAutoscaler, target *autoscalingv1.Scale) error {
	mapping, err := s.resourceOf(hpa.Spec.ScaleTargetRef)
	if err == nil {
		_, err = s.scales.Scales(hpa.Namespace).Update(ctx, mapping.Resource.GroupResource(), target, metav1.UpdateOptions{})
	}
	return err
}

// Read takes a reading of each of an autoscaler's metrics, for the pods that match.
func (s *Source) Read(ctx context.Context, hpa *autoscalingv2.HorizontalPodAutoscaler, pods labels.Selector) []Reading {
	readings := make([]Reading, len(hpa.Spec.Metrics))
	for i, metric := range hpa.Spec.Metrics {
		r, namespace := &readings[i], hpa.Namespace
		switch {
		case metric.Resource != nil:
			r.Pods, r.Err = s.readResource(ctx, namespace, pods, metric.Resource.Name, "")
			r.explain("unable to get metrics for resource %s", metric.Resource.Name)
		case metric.ContainerResource != nil:
			r.Pods, r.Err = s.readResource(ctx, namespace, pods, metric.ContainerResource.Name, metric.ContainerResource.Container)
			r.explain("unable to get metrics for resource %s", metric.ContainerResource.Name)
		case metric.Pods != nil:
			r.Pods, r.Err = s.readPods(namespace, pods, metric.Pods.Metric)
			r.explain("unable to get metric %s", metric.Pods.Metric.Name)
		case metric.Object != nil:
			object := metric.Object.DescribedObject
			r.Total, r.Err = s.readObject(namespace, object, metric.Object.Metric)
			r.explain("unable to get metric %s: %s on %s %s", metric.Object.Metric.Name, object.Kind, namespace, object.Name)
		case metric.External != nil:
			r.Total, r.Err = s.readExternal(namespace, metric.External.Metric)
			r.explain("unable to get external metric %s/%s/%+v", namespace, metric.External.Metric.Name, metric.External.Metric.Selector)
		}
	}
	return readings
}

func (r *Reading) explain(format string, args ...any) {
	if r.Err != nil {
		r.Err = fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), r.Err)
	}
}

func (s *Source) readResource(ctx context.Context, namespace string, pods labels.Selector, name corev1.ResourceName, container string) (map[string]PodReading, error) {
	list, err := s.resources.PodMetricses(namespace).List(ctx, metav1.ListOptions{LabelSelector: pods.String()})
	if err != nil {
		return nil, fmt.Errorf("unable to fetch metrics from resource metrics API: %w", err)
	} else if len(list.Items) == 0 {
		return nil, errors.New("no metrics returned from resource metrics API")
	}
	readings := map[string]PodReading{}
	for _, pod := range list.Items {
		counted := slices.DeleteFunc(pod.Containers, func(c metricsv1beta1.ContainerMetrics) bool { return container != "" && c.Name != container })
		if container != "" && len(counted) == 0 {
			return nil, fmt.Errorf("failed to get container metrics: container %s not present in metrics for pod %s/%s", container, namespace, pod.Name)
		}
		reading, whole := PodReading{At: pod.Timestamp.Time, Window: pod.Window.Duration}, len(counted) > 0
		for _, c := range counted {
			used, found := c.Usage[name]
			reading.Value, whole = reading.Value+used.MilliValue(), whole && found
		}
		if whole {
			readings[pod.Name] = reading
		}
	}
	return readings, nil
}

func (s *Source) readPods(namespace string, pods labels.Selector, metric autoscalingv2.MetricIdentifier) (map[string]PodReading, error) {
	series, err := seriesOf(metric)
	if err != nil {
		return nil, err
	}
	list, err := s.custom.NamespacedMetrics(namespace).GetForObjects(schema.GroupKind{Kind: "Pod"}, pods, metric.Name, series)
	if err != nil {
		return nil, s.customFailed(err)
	} else if len(list.Items) == 0 {
		return nil, errors.New("no metrics returned from custom metrics API")
	}
	readings := map[string]PodReading{}
	for _, item := range list.Items {
		readings[item.DescribedObject.Name] = PodReading{Value: item.Value.MilliValue(), At: item.Timestamp.Time}
	}
	return readings, nil
}

func (s *Source) readObject(namespace string, object autoscalingv2.CrossVersionObjectReference, metric autoscalingv2.MetricIdentifier) (int64, error) {
	series, err := seriesOf(metric)
	if err != nil {
		return 0, err
	}
	mapping, err := s.resourceOf(object)
	if err != nil {
		return 0, s.customFailed(err)
	}
	kind, metrics, name := mapping.GroupVersionKind.GroupKind(), s.custom.NamespacedMetrics(namespace), object.Name
	if kind == (schema.GroupKind{Kind: "Namespace"}) { // an autoscaler sees no namespace but its own
		metrics, name = s.custom.RootScopedMetrics(), namespace
	}
	value, err := metrics.GetForObject(kind, name, metric.Name, series)
	if err != nil {
		return 0, s.customFailed(err)
	}
	return value.Value.MilliValue(), nil
}

// customFailed forgets the adapter's version, in case another has been installed.
func (s *Source) customFailed(err error) error {
	s.customVersions.Invalidate()
	return fmt.Errorf("unable to fetch metrics from custom metrics API: %w", err)
}

func (s *Source) readExternal(namespace string, metric autoscalingv2.MetricIdentifier) (total int64, err error) {
	series, err := seriesOf(metric)
	if err != nil {
		return 0, err
	}
	list, err := s.external.NamespacedMetrics(namespace).List(metric.Name, series)
	if err != nil {
		return 0, fmt.Errorf("unable to fetch metrics from external metrics API: %w", err)
	} else if len(list.Items) == 0 {
		return 0, errors.New("no metrics returned from external metrics API")
	}
	for _, item := range list.Items {
		total += item.Value.MilliValue()
	}
	return total, nil
}

func seriesOf(metric autoscalingv2.MetricIdentifier) (labels.Selector, error) {
	if metric.Selector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(metric.Selector)
}

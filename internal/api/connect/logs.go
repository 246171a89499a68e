package connect

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/conversion/queryparams"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	streaming "k8s.io/apiserver/pkg/registry/generic/rest"
)

// logs streams a container's log from its agent.
type logs struct{ connector }

func (logs) New() runtime.Object { return &corev1.Pod{} }

func (logs) Destroy() {}

func (logs) ProducesMIMETypes(string) []string { return []string{"text/plain"} }

func (logs) ProducesObject(string) any { return "" }

func (logs) OverrideMetricsVerb(string) string { return "CONNECT" }

func (logs) NewGetOptions() (runtime.Object, bool, string) { return &corev1.PodLogOptions{}, false, "" }

func (l logs) Get(ctx context.Context, name string, obj runtime.Object) (runtime.Object, error) {
	options := obj.(*corev1.PodLogOptions)
	if errs := validateLogOptions(options); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, name, errs)
	}
	pod, err := l.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	container, err := chooseContainer(pod, options.Container)
	if err != nil {
		return nil, err
	}
	streamer := &streaming.LocationStreamer{
		Transport: l.Agents, ContentType: "text/plain", Flush: options.Follow, RedirectChecker: streaming.PreventRedirects,
		ResponseChecker: streaming.NewGenericHttpResponseChecker(corev1.Resource("pods/log"), name),
	}
	if pod.Spec.NodeName == "" {
		return streamer, nil // with no location, the log is empty
	}
	query, err := queryparams.Convert(&corev1.PodLogOptions{
		Follow: options.Follow, Previous: options.Previous, Timestamps: options.Timestamps, SinceSeconds: options.SinceSeconds,
		SinceTime: options.SinceTime, TailLines: options.TailLines, LimitBytes: options.LimitBytes,
	})
	if err != nil {
		return nil, err
	}
	streamer.Location, err = l.locate(pod, "containerLogs", container, query)
	return streamer, err
}

func validateLogOptions(o *corev1.PodLogOptions) (errs field.ErrorList) {
	if o.TailLines != nil && *o.TailLines < 0 {
		errs = append(errs, field.Invalid(field.NewPath("tailLines"), *o.TailLines, "must be greater than or equal to 0"))
	}
	if o.LimitBytes != nil && *o.LimitBytes < 1 {
		errs = append(errs, field.Invalid(field.NewPath("limitBytes"), *o.LimitBytes, "must be greater than 0"))
	}
	if o.SinceSeconds != nil && o.SinceTime != nil {
		errs = append(errs, field.Forbidden(field.NewPath(""), "at most one of `sinceTime` or `sinceSeconds` may be specified"))
	} else if o.SinceSeconds != nil && *o.SinceSeconds < 1 {
		errs = append(errs, field.Invalid(field.NewPath("sinceSeconds"), *o.SinceSeconds, "must be greater than 0"))
	}
	if o.Stream != nil && *o.Stream != corev1.LogStreamAll {
		errs = append(errs, field.Forbidden(field.NewPath("stream"), "may not be specified"))
	}
	return errs
}

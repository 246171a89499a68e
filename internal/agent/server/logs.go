package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/util/flushwriter"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/logs"
)

func (s *Server) containerLogs(w http.ResponseWriter, r *http.Request) {
	ctx, query, name := r.Context(), r.URL.Query(), r.PathValue("container")
	options, err := logOptions(query, time.Now())
	if err != nil {
		fail(w, http.StatusUnprocessableEntity, err)
		return
	}
	pod, ok := s.pod(r)
	if !ok {
		fail(w, http.StatusNotFound, fmt.Errorf("pod %q does not exist", r.PathValue("pod")))
		return
	}
	if !hasContainer(pod, name) {
		fail(w, http.StatusNotFound, fmt.Errorf("container %q not found in pod %q", name, pod.Name))
		return
	}
	containerID, err := loggedRun(pod, name, isSet(query, "previous"))
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	status := func() *cri.ContainerStatus {
		response, _ := s.config.Runtime.ContainerStatus(ctx, runtimeID(containerID), false) // nil once it is removed
		return response.GetStatus()
	}
	if isSet(query, "follow") {
		options.While = func() bool { return status().GetState() == cri.ContainerState_CONTAINER_RUNNING }
	}
	w.Header().Set("Content-Type", "text/plain")
	out := flushwriter.Wrap(w)
	_, err = out.Write(nil) // sends the headers, which a follower of a quiet container waits for
	current := status()
	switch {
	case err != nil:
	case current == nil:
		_, err = fmt.Fprintf(out, "unable to retrieve container logs for %s", containerID)
	default:
		err = logs.Copy(ctx, out, current.LogPath, options)
	}
	// A container that never started has no log file.
	if err != nil && ctx.Err() == nil && !errors.Is(err, fs.ErrNotExist) {
		klog.FromContext(ctx).Error(err, "Could not send a log", "pod", klog.KObj(pod), "container", name)
		panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
	}
}

// loggedRun picks the run of a container whose log is wanted.
func loggedRun(pod *v1.Pod, name string, previous bool) (containerID string, err error) {
	who := fmt.Sprintf("container %q in pod %q", name, pod.Name)
	status, ok := containerStatus(pod, name)
	state, last := status.State, status.LastTerminationState.Terminated
	switch hasLast := last != nil && last.ContainerID != ""; {
	case !ok:
		return "", fmt.Errorf("%s is not available", who)
	case previous && !hasLast:
		return "", fmt.Errorf("previous terminated %s not found", who)
	case previous:
		return last.ContainerID, nil
	case state.Running != nil:
		return status.ContainerID, nil
	case state.Terminated != nil && state.Terminated.ContainerID != "":
		return state.Terminated.ContainerID, nil
	case hasLast:
		return last.ContainerID, nil
	case state.Terminated != nil || last != nil:
		return "", fmt.Errorf("%s is terminated", who)
	case state.Waiting == nil:
		return "", fmt.Errorf("%s is waiting to start - no logs yet", who)
	case state.Waiting.Reason == "ErrImagePull":
		return "", fmt.Errorf("%s is waiting to start: image can't be pulled", who)
	case state.Waiting.Reason == "ImagePullBackOff":
		return "", fmt.Errorf("%s is waiting to start: trying and failing to pull image", who)
	}
	return "", fmt.Errorf("%s is waiting to start: %s", who, state.Waiting.Reason)
}

func logOptions(query url.Values, now time.Time) (options logs.Options, err error) {
	number := func(key string, least int64) *int64 {
		if !query.Has(key) {
			return nil
		}
		n, parseErr := strconv.ParseInt(query.Get(key), 10, 64)
		if parseErr != nil || n < least {
			err = errors.Join(err, fmt.Errorf("%s must be a whole number of at least %d, not %q", key, least, query.Get(key)))
		}
		return &n
	}
	options = logs.Options{TailLines: number("tailLines", 0), LimitBytes: number("limitBytes", 1), Timestamps: isSet(query, "timestamps")}
	switch seconds := number("sinceSeconds", 1); {
	case seconds != nil && query.Has("sinceTime"):
		err = errors.Join(err, errors.New("at most one of sinceTime and sinceSeconds may be given"))
	case seconds != nil:
		options.Since = now.Add(-time.Duration(min(*seconds, now.Unix())) * time.Second)
	case query.Has("sinceTime") && options.Since.UnmarshalText([]byte(query.Get("sinceTime"))) != nil:
		err = errors.Join(err, fmt.Errorf("sinceTime must be in RFC 3339 form, not %q", query.Get("sinceTime")))
	}
	switch stream := query.Get("stream"); stream {
	case "", v1.LogStreamAll:
	case v1.LogStreamStdout, v1.LogStreamStderr:
		options.Stream = strings.ToLower(stream)
	default:
		err = errors.Join(err, fmt.Errorf("stream must be All, Stdout or Stderr, not %q", stream))
	}
	return options, err
}

// isSet reads a flag as the Kubernetes API does: anything but 0 and false sets it.
func isSet(query url.Values, key string) bool {
	return query.Has(key) && query.Get(key) != "0" && !strings.EqualFold(query.Get(key), "false")
}

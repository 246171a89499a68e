package coracletest

import (
	"context"
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

// The server's libraries write to klog's one logger. It is set here, and not in
// Start, because klog forbids that once goroutines run, and so that a logger
// that the test sets replaces this one.
func init() {
	if verbose() || klogHasLogger() {
		return
	}
	// By the time that klog calls this logger, it has applied its own verbosity.
	text := textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(math.MaxInt32)))
	klog.SetLoggerWithOptions(text.WithSink(othersOnly{text.WithCallDepth(1).GetSink()}), klog.WriteKlogBuffer(func(line []byte) {
		if fatal := line[0] == 'F'; fatal || !inServer() {
			_, _ = os.Stderr.Write(line) // as klog
		}
	}))
}

func verbose() bool { return os.Getenv("CORACLE_TEST_LOG") != "" }

// quietly silences the code that takes its logger from a context.
func quietly(ctx context.Context) context.Context {
	if verbose() {
		return ctx
	}
	return klog.NewContext(ctx, logr.Discard())
}

// klogHasLogger says whether a package that was initialized earlier has set one. klog has no getter.
func klogHasLogger() bool {
	logger := reflect.Indirect(reflect.ValueOf(klog.CaptureState())).FieldByName("logger")
	return logger.IsValid() && !logger.IsZero()
}

// othersOnly drops the server's structured lines.
type othersOnly struct{ logr.LogSink }

func (s othersOnly) Info(level int, message string, pairs ...any) {
	if !inServer() {
		s.LogSink.Info(level, message, pairs...)
	}
}

func (s othersOnly) Error(err error, message string, pairs ...any) {
	if !inServer() {
		s.LogSink.Error(err, message, pairs...)
	}
}

func (s othersOnly) WithCallDepth(depth int) logr.LogSink {
	return othersOnly{s.LogSink.(logr.CallDepthLogSink).WithCallDepth(depth)}
}

// inServer says whether the calling goroutine is doing a cluster's work.
func inServer() bool {
	server := []string{"github.com/coracle/coracle/internal/", "k8s.io/apiserver/", "k8s.io/apiextensions-apiserver/", "k8s.io/kube-aggregator/"}
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if slices.ContainsFunc(server, func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) }) {
			return true
		}
	}
	return false
}

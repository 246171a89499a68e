package store

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// resumePause follows a watch that ended before it delivered anything.
const resumePause = 10 * time.Millisecond

// resuming keeps a watch open through a burst. The cache ends one that falls as
// few as twenty events behind, and `kubectl get -w` then exits. This takes it up
// again from the cache's history, so it ends only once it is behind all of that.
type resuming struct {
	storage.Interface
	newObject, newList func() runtime.Object
}

func (r resuming) Watch(ctx context.Context, key string, opts storage.ListOptions) (watch.Interface, error) {
	watching, stop := context.WithCancel(ctx)
	w := &resumed{storage: r.Interface, key: key, opts: opts, bookmarks: opts.Predicate.AllowWatchBookmarks, results: make(chan watch.Event), stop: stop}
	initial, err := r.begin(ctx, w)
	var inner watch.Interface
	if err == nil {
		// Bookmarks keep the place of a watch that few events match.
		w.opts.Predicate.AllowWatchBookmarks, w.opts.SendInitialEvents, w.opts.ResourceVersionMatch = true, nil, ""
		inner, err = r.Interface.Watch(watching, key, w.opts)
	}
	if err != nil {
		stop()
		// The cache has its own way to report each fault, some as an error and some as an event.
		return r.Interface.Watch(ctx, key, opts)
	}
	go w.run(watching, initial, inner)
	return w, nil
}

// begin sets the version that a watch follows on from, and returns the events that come before.
// It lists them itself, since the cache's own initial events cannot be resumed half way.
func (r resuming) begin(ctx context.Context, w *resumed) (initial []watch.Event, err error) {
	opts := w.opts
	unset, asked := opts.ResourceVersion == "" || opts.ResourceVersion == "0", opts.SendInitialEvents != nil
	if asked && !*opts.SendInitialEvents || !asked && !unset {
		if unset {
			var current uint64
			current, err = r.GetCurrentResourceVersion(ctx)
			w.opts.ResourceVersion = strconv.FormatUint(current, 10)
		}
		return nil, err
	}
	opts.SendInitialEvents, opts.ResourceVersionMatch, opts.Predicate.Limit, opts.Predicate.Continue = nil, "", 0, ""
	if !unset {
		opts.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	}
	list := r.newList()
	if err := r.GetList(ctx, w.key, opts, list); err != nil {
		return nil, err
	}
	w.opts.ResourceVersion = list.(metav1.ListInterface).GetResourceVersion()
	if err := meta.EachListItem(list, func(obj runtime.Object) error {
		initial = append(initial, watch.Event{Type: watch.Added, Object: obj})
		return nil
	}); err != nil || !asked || !w.bookmarks {
		return initial, err
	}
	end := r.newObject()
	end.(metav1.Object).SetResourceVersion(w.opts.ResourceVersion)
	return append(initial, watch.Event{Type: watch.Bookmark, Object: end}), storage.AnnotateInitialEventsEndBookmark(end)
}

// resumed is one client's watch. opts has the last version that it was sent.
type resumed struct {
	storage   storage.Interface
	key       string
	opts      storage.ListOptions
	bookmarks bool
	results   chan watch.Event
	stop      context.CancelFunc
}

func (w *resumed) ResultChan() <-chan watch.Event { return w.results }
func (w *resumed) Stop()                          { w.stop() }

func (w *resumed) run(ctx context.Context, initial []watch.Event, inner watch.Interface) {
	defer close(w.results)
	defer w.stop()
	for _, event := range initial {
		event.Object = event.Object.DeepCopyObject() // a list shares its items with the cache
		if !w.send(ctx, event) {
			break
		}
	}
	for first := true; w.forward(ctx, inner, first); first = false {
		var err error
		if inner, err = w.storage.Watch(ctx, w.key, w.opts); err != nil {
			return
		}
	}
}

// forward passes on what inner delivers, and says whether to go on with another. If a later one
// fails, the watch just ends as it would have before: the client knows its own place, and may ask from there.
func (w *resumed) forward(ctx context.Context, inner watch.Interface, first bool) bool {
	defer inner.Stop()
	from := w.opts.ResourceVersion
	for {
		select {
		case <-ctx.Done():
			return false
		case event, open := <-inner.ResultChan():
			if !open {
				if from == w.opts.ResourceVersion {
					time.Sleep(resumePause)
				}
				return ctx.Err() == nil
			}
			if event.Type == watch.Error {
				if first {
					w.send(ctx, event)
				}
				return false
			}
			w.opts.ResourceVersion = event.Object.(metav1.Object).GetResourceVersion()
			if (event.Type != watch.Bookmark || w.bookmarks) && !w.send(ctx, event) {
				return false
			}
		}
	}
}

func (w *resumed) send(ctx context.Context, event watch.Event) bool {
	select {
	case w.results <- event:
		return true
	case <-ctx.Done():
		return false
	}
}

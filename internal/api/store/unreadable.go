package store

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// unreadable is a context that ends at the first stored object that cannot be
// decoded. Its cache would otherwise try for ever to fill.
type unreadable struct {
	context.Context
	report context.CancelCauseFunc
}

func newUnreadable() unreadable {
	ctx, report := context.WithCancelCause(context.Background())
	return unreadable{ctx, report}
}

// reportingCodec tells of what it cannot decode.
type reportingCodec struct {
	runtime.Codec
	resource schema.GroupResource
	report   context.CancelCauseFunc
}

func (c reportingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, kind, err := c.Codec.Decode(data, defaults, into)
	if err != nil {
		c.report(asDamage(fmt.Errorf("one of its %s cannot be decoded: %w", c.resource, err)))
	}
	return obj, kind, err
}

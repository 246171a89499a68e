package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

const guardPrefix = "/coracle/guards/"

// Guard lets a write to a shared store depend on other objects, as giving a Service
// an address does. The write is stored only if no other with a guard of that name
// was stored since its Check began, so each Check sees all such writes before it.
type Guard struct {
	Name string
	// Check refuses the write by an error. It is nil for a write that needs no guard.
	Check func(context.Context) error
}

type guardKey struct{}

// WithGuard guards the writes made with the result. guard may change until each is sent.
func WithGuard(ctx context.Context, guard *Guard) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

// guardedWrites keeps a key for each name of a guard, whose revision each guarded write compares and moves.
type guardedWrites struct {
	kubernetes.Interface
	etcd clientv3.KV
	// turn keeps this server's own writes from undoing each other's checks.
	turn chan struct{}
}

func (g *guardedWrites) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, options kubernetes.PutOptions) (none kubernetes.PutResponse, _ error) {
	guard, _ := ctx.Value(guardKey{}).(*Guard)
	if guard == nil || guard.Check == nil {
		return g.Interface.OptimisticPut(ctx, key, value, expected, options)
	}
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	mark := guardPrefix + guard.Name
	for {
		before, err := g.Get(ctx, mark, kubernetes.GetOptions{})
		if err != nil {
			return none, err
		}
		if err := guard.Check(ctx); err != nil {
			return none, err
		}
		done, err := g.etcd.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(key), "=", expected), clientv3.Compare(clientv3.ModRevision(mark), "=", before.KV.GetModRevision())).
			Then(clientv3.OpPut(key, string(value), clientv3.WithLease(options.LeaseID)), clientv3.OpPut(mark, "")).
			Else(clientv3.OpGet(key)).Commit()
		if err != nil {
			return none, err
		}
		result := kubernetes.PutResponse{Succeeded: done.Succeeded, Revision: done.Header.Revision}
		if done.Succeeded {
			return result, nil
		}
		if stored := done.Responses[0].GetResponseRange().Kvs; len(stored) > 0 {
			result.KV = stored[0]
		}
		if result.KV.GetModRevision() != expected {
			return result, nil
		}
	}
}

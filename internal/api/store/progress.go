package store

import (
	"context"
	"fmt"
)

// Level lets full caches answer consistent reads, though something was written while they filled.
//
// A cache that is behind learns that it has missed nothing from a progress report. etcd sends
// none on a stream while one of its watches starts after the current revision, as that of the
// cache which filled last does. Nothing else writes before the server has started, so this does.
func (s *Store) Level(ctx context.Context) error {
	revisions := map[uint64]bool{}
	for c := range s.caches() {
		revision, err := c.LastSyncResourceVersion()
		if err != nil {
			return err
		}
		revisions[revision] = true
	}
	if len(revisions) < 2 {
		return nil
	}
	if _, err := s.Etcd().Put(ctx, "/coracle/progress", ""); err != nil {
		return fmt.Errorf("write to etcd: %w", err)
	}
	return nil
}

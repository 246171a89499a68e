package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/runtime/image/layer"
)

// ownerFile records the ids of an ordinary user's home.
func ownerFile(home spec.Home) string { return filepath.Join(string(home), "ids.json") }

func layersDir(home spec.Home) string { return filepath.Join(home.Images(), "layers") }

// readOwner is nil for root's home, and for one that has nothing left that ids matter to.
func readOwner(home spec.Home) (*rootless.IDs, error) {
	data, err := os.ReadFile(ownerFile(home))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	owner := new(rootless.IDs)
	if err := json.Unmarshal(data, owner); err != nil || owner.Root() {
		return nil, fmt.Errorf("%s is damaged; if your subordinate ids have not changed, remove that file", ownerFile(home))
	}
	if owner.UID == os.Geteuid() && isEmpty(layersDir(home)) && !anyCluster(home, hasRun) {
		return nil, nil
	}
	return owner, nil
}

func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir) // it may not have been made yet
	return len(entries) == 0
}

func anyCluster(home spec.Home, test func(spec.Dir) bool) bool {
	entries, _ := os.ReadDir(home.Clusters()) // it may not have been made yet
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return test(home.Cluster(entry.Name())) })
}

func hasRun(dir spec.Dir) bool { return !isEmpty(string(dir.Node(""))) }

func isRunning(dir spec.Dir) bool {
	_, claimed, _ := filelock.Claimant(dir.Claim()) // one whose lock cannot be read does not run
	return claimed && hasRun(dir)
}

// barred says why no process can work in the home with the ids that it needs.
func (f Facts) barred() error {
	for _, finding := range []*Finding{judgeNamespaces(f), judgeOwner(f)} {
		if finding != nil && finding.Status == Failed {
			return *finding
		}
	}
	return nil
}

// HomeIDs returns the ids with which to write in the home.
func HomeIDs(home spec.Home) (rootless.IDs, error) {
	f := glance(home)
	err := f.settleIDs(home)
	return f.Used, err
}

// settleIDs chooses the ids to use in the home, and records them.
func (f *Facts) settleIDs(home spec.Home) error {
	settled := func() bool { return f.Used.Root() || f.Home.Owner != nil && reflect.DeepEqual(f.Used, *f.Home.Owner) }
	if f.Home.Problem != "" {
		return *judgeHome(*f)
	}
	if f.Used = f.usable(); !settled() {
		f.tryIDs()
		f.Used = f.chooseIDs(anyCluster(home, isRunning))
	}
	if err := f.barred(); err != nil || settled() {
		return err
	}
	if f.Home.Owner != nil {
		if _, err := runPart(context.Background(), OwnersPart, string(home), f.Used, 0); err != nil {
			return fmt.Errorf("give the images' files to their owners, now that there are ids for them: %w", err)
		}
	}
	data, err := json.Marshal(f.Used)
	if err = errors.Join(err, os.MkdirAll(string(home), 0o700)); err != nil {
		return err
	}
	return atomicfile.Write(ownerFile(home), append(data, '\n'), 0o600)
}

// RestoreOwners is the life of OwnersPart.
func RestoreOwners(home spec.Home) error { return layer.RestoreOwners(layersDir(home)) }

package machine

import (
	"context"
	"errors"
	"fmt"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// Check says why no real container can run here, with the remedy. It takes a tenth of a second.
func Check(ctx context.Context, home spec.Home) error { return Judge(Gather(ctx, home)).refusal() }

// Explain puts before the error of a start whatever Check finds. A start that works does not pay for it.
func Explain(ctx context.Context, home spec.Home, err error) error {
	if refusal := Check(ctx, home); refusal != nil && ctx.Err() == nil && !errors.As(err, new(Finding)) {
		return fmt.Errorf("%w\nThe start failed with: %w", refusal, err)
	}
	return err
}

func (fs Findings) refusal() error {
	var failures []error
	for _, finding := range fs.With(Failed) {
		failures = append(failures, finding)
	}
	return errors.Join(failures...)
}

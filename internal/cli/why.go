package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/explain"
)

func newWhy(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Explain an object's present state",
		Long: `Explain an object's present state in one sentence, then the evidence, then what to do or
what happens next. It changes nothing, and works on any Kubernetes cluster.`,
		Example: `  coracle why pod/web-5594d98bd6-nl7dq
  coracle why deployment web -n shop
  coracle why service/web --context staging -o json`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeWith(explain.Kinds),
	}
	cluster, output := a.targetFlags(cmd), outputFlag(cmd)
	namespace := cmd.Flags().StringP("namespace", "n", "", "the object's namespace (default: the context's)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		if kind == "" || name == "" || strings.Contains(name, "/") {
			return fmt.Errorf("name an object as KIND/NAME, such as pod/web, not %q", strings.Join(args, " "))
		}
		c, contextNamespace, err := cluster.connect(cmd.Context())
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
		defer cancel()
		explanation, err := explain.Why(c.View(ctx), kind, cmp.Or(*namespace, contextNamespace), name)
		if err != nil {
			return err
		}
		return output.print(a.Out, explanation, func(w io.Writer) { explanation.Print(w) })
	}
	return cmd
}

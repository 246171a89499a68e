package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/server"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/plaintext"
)

func newToken(a *app) *cobra.Command {
	return parent(&cobra.Command{Use: "token", Short: "Create, list and revoke the tokens that machines join with"},
		newTokenCreate(a), newTokenList(a), newTokenRevoke(a))
}

// onServer makes the body of a command that acts on the running server that --name picks.
func (a *app) onServer(run func(ctx context.Context, admin server.Admin, args []string) error) func(*cobra.Command, []string) error {
	return a.onCluster(func(ctx context.Context, c cluster.Cluster, args []string) error {
		admin, err := c.Admin()
		if err != nil {
			return err
		}
		return run(ctx, admin, args)
	})
}

func newTokenCreate(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create",
		Short:   "Print a new token, which any number of machines can join with until it expires",
		Example: "  coracle token create --ttl 1h --description 'rack 4'",
		Args:    cobra.NoArgs,
	}
	life := cmd.Flags().Duration("ttl", server.TokenLife, "how long the token lasts")
	description := cmd.Flags().String("description", "", "a note for the list of tokens")
	cmd.RunE = a.onServer(func(ctx context.Context, admin server.Admin, _ []string) error {
		if *life < time.Second {
			return fmt.Errorf("--ttl is at least a second, not %s; every token expires", *life)
		}
		token, err := enrol.NewTokens(admin).Create(ctx, admin.Authority, *life, *description)
		if err != nil {
			return err
		}
		a.progress.Note("Until %s, machines can join with: coracle join %s --token TOKEN", time.Now().Add(*life).Format(time.RFC3339), admin.Config.Host)
		_, err = fmt.Fprintln(a.Out, token)
		return err
	})
	return cmd
}

func newTokenList(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the tokens, without their secrets", Example: "  coracle token list -o json", Args: cobra.NoArgs}
	output := outputFlag(cmd)
	cmd.RunE = a.onServer(func(ctx context.Context, admin server.Admin, _ []string) error {
		tokens, err := enrol.NewTokens(admin).List(ctx)
		if err != nil {
			return err
		}
		return output.print(a.Out, tokens, func(w io.Writer) {
			row(w, "ID", "STATE", "EXPIRES", "DESCRIPTION")
			for _, token := range tokens {
				row(w, token.ID, token.State, token.Expires.Format(time.RFC3339), plaintext.Line(token.Description))
			}
		})
	})
	return cmd
}

func newTokenRevoke(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a token; nodes that joined with it stay",
		Example: "  coracle token revoke k3m9qa",
		Args:    cobra.ExactArgs(1),
		RunE: a.onServer(func(ctx context.Context, admin server.Admin, args []string) error {
			id, err := enrol.NewTokens(admin).Revoke(ctx, args[0])
			if err == nil {
				a.progress.Step("Token %s is revoked", id)
			}
			return err
		}),
	}
}

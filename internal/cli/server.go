package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/server"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/pacing"
	"github.com/coracle/coracle/internal/timescale"
)

func newServer(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run a control plane for real machines, in the foreground",
		Long: `Run a control plane that machines join with "coracle join". It needs no root, and
listens on loopback unless --listen says otherwise. Objects are kept in an embedded
etcd, or with --etcd-endpoints in one that several servers share.`,
		Example: `  coracle server --listen 192.168.1.10:6443
  coracle server --listen 192.168.1.10:6443 --etcd-endpoints https://192.168.1.20:2379 \
    --etcd-cafile ca.pem --etcd-certfile client.pem --etcd-keyfile client-key.pem`,
		Args: cobra.NoArgs,
	}
	var o server.Options
	var timeScale float64
	flags := cmd.Flags()
	listen := flags.String("listen", "127.0.0.1:6443", "the `IP:PORT` to serve the API on; an IP alone takes port 6443")
	flags.TextVar(&o.Advertise, "advertise", netip.Addr{}, "the `IP` that other machines reach this one at (default: that of --listen)")
	flags.StringSliceVar(&o.Hosts, "tls-san", nil, "a further `HOST` or IP for the API's certificate, such as a load balancer's")
	flags.TextVar(&o.Pods, "pod-cidr", netip.Prefix{}, "a new cluster's pod `RANGE`, of which each node takes a /24 (default 10.244.0.0/16)")
	flags.TextVar(&o.Services, "service-cidr", netip.Prefix{}, "a new cluster's Service `RANGE` (default 10.96.0.0/16)")
	flags.Float64Var(&timeScale, "time-scale", 1, "divide a new cluster's long waits, such as the node grace period, by `N`")
	flags.DurationVar(&o.NodeCertificateLife, "node-certificate-life", 365*24*time.Hour, "how long a node's certificates last; nodes renew them after two thirds of it")
	flags.StringSliceVar(&o.Etcd.Endpoints, "etcd-endpoints", nil, "the `URLS` of an external etcd cluster, version 3.5.13 or newer")
	flags.StringVar(&o.Etcd.CAFile, "etcd-cafile", "", "the `file` of the authority that certifies etcd")
	flags.StringVar(&o.Etcd.CertFile, "etcd-certfile", "", "the `file` of this server's client certificate for etcd")
	flags.StringVar(&o.Etcd.KeyFile, "etcd-keyfile", "", "the `file` of that certificate's key")
	flags.DurationVar(&o.Etcd.Patience, "etcd-wait", 10*time.Second, "how long to wait at the start for an external etcd")
	verbose := flags.Bool("verbose", false, "also log what Kubernetes' and etcd's libraries say short of errors")
	cmd.RunE = a.onCluster(func(ctx context.Context, c cluster.Cluster, _ []string) (err error) {
		if o.Listen, err = parseListen(*listen); err != nil {
			return err
		}
		if err := checkTimeScale(timeScale); err != nil {
			return err
		}
		if flags.Changed("time-scale") {
			o.TimeScale = timescale.Scale(timeScale)
		}
		if flags.Changed("etcd-endpoints") && len(o.Etcd.Endpoints) == 0 {
			return errors.New("--etcd-endpoints is empty; leave it out to use the embedded etcd")
		}
		if !*verbose {
			klog.SetLoggerWithOptions(logr.FromSlogHandler(ownLines{slog.NewTextHandler(a.Err, nil)}), klog.ContextualLogger(true))
		}
		defer klog.Flush()
		return pacing.Budget(0).Around(ctx, func() error { return a.serve(klog.NewContext(ctx, klog.Background()), c, o) })
	})
	cmd.AddCommand(newBackup(a), newRestore(a))
	return cmd
}

func parseListen(text string) (netip.AddrPort, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(address, spec.APIPort), nil
	}
	listen, err := netip.ParseAddrPort(text)
	if err != nil {
		return listen, fmt.Errorf("--listen takes IP:PORT, such as 192.168.1.10:6443, or 0.0.0.0:6443 for every address; not %.80q", text)
	}
	return listen, nil
}

func (a *app) serve(ctx context.Context, c cluster.Cluster, o server.Options) error {
	s, err := c.OpenServer(ctx, o)
	if err != nil {
		return err
	}
	defer s.Close()
	s.HoldForLife()
	return s.Run(ctx, func(first *enrol.Token) {
		url := s.Described.URL()
		a.progress.Step("Serving cluster %q at %s", c.Dir.Name(), url)
		a.progress.Note("Use it with: %s get nodes\nOr with:     export KUBECONFIG=%q", c.Command("kubectl"), c.Dir.Kubeconfig())
		if s.Described.Server.Advertise.IsLoopback() {
			a.progress.Note("It listens on loopback, where no other machine and no pod reaches it. For those, start it with --listen IP:PORT.")
		}
		if first == nil {
			a.progress.Note("To add a node, make a token with `%s`, and run on that machine:\n  coracle join %s --token TOKEN", c.Command("token create"), url)
			return
		}
		a.progress.Note("To add a node within %.0f hours, run on that machine:", server.TokenLife.Hours())
		fmt.Fprintf(a.Out, "coracle join %s --token %s\n", url, first)
	})
}

func newBackup(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Save a running server's cluster, keys included, as an etcd snapshot",
		Example: "  coracle server backup /var/backups/coracle.db",
		Args:    cobra.ExactArgs(1),
		RunE: a.onServer(func(ctx context.Context, admin server.Admin, args []string) error {
			size, err := admin.Backup(ctx, args[0])
			if err == nil {
				a.progress.Step("Saved %.1f MB to %s. It holds the cluster's keys and Secrets, so keep it safe.", float64(size)/1e6, args[0])
			}
			return err
		}),
	}
}

func newRestore(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "restore FILE",
		Short:   "Put a backup into the embedded etcd of a server that is not running",
		Example: "  coracle server restore /var/backups/coracle.db",
		Args:    cobra.ExactArgs(1),
		RunE: a.onCluster(func(ctx context.Context, c cluster.Cluster, args []string) error {
			aside, err := c.Restore(ctx, args[0])
			if aside != "" {
				a.progress.Note("The earlier objects are kept in %s", aside)
			}
			if err == nil {
				a.progress.Step("Restored cluster %q. Start the server, and then restart `coracle join` on each node.", c.Dir.Name())
			}
			return err
		}),
	}
}

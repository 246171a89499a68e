// Package server is `coracle server`: a control plane for real machines, alone on
// the embedded etcd or one of several on an external one. docs/servers.md describes it.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster/controlplane"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/enrol/registrar"
	"github.com/coracle/coracle/internal/filelock"
)

// Server holds its directory, its port and its store, until Close.
type Server struct {
	Described *spec.Cluster

	dir      spec.Dir
	options  Options
	listener net.Listener
	claim    *os.File
	store    *store.Store
	charter  *charter
	founder  bool
	roster   *roster
	closers  []func()
}

// Open makes a new cluster, or finds the one in etcd. No other command may change dir meanwhile.
func Open(ctx context.Context, dir spec.Dir, options Options) (_ *Server, err error) {
	remote, err := options.Etcd.remote()
	if err = errors.Join(err, options.complete()); err != nil {
		return nil, err
	}
	earlier, err := earlierRun(dir)
	if err != nil {
		return nil, err
	}
	if err := checkSameKindOfEtcd(dir, earlier, options); err != nil {
		return nil, err
	}
	s := &Server{dir: dir, options: options}
	_, missing := os.Stat(string(dir))
	defer func() {
		if err != nil {
			s.Close()
		}
		if err != nil && errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, os.RemoveAll(string(dir))) // so that the next try may ask for something else
		}
	}()
	if err := s.occupy(); err != nil {
		return nil, err
	}
	if len(remote.Endpoints) > 0 {
		s.store, err = store.OpenExternal(ctx, remote)
	} else {
		s.store, err = store.OpenEmbedded(ctx, dir.Etcd())
	}
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.store.Close)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := s.findCluster(ctx, earlier); err != nil {
		return nil, err
	}
	return s, s.describe(ctx, remote.Endpoints)
}

// earlierRun is nil if dir is new. It refuses a dir that is a local cluster's, or in use.
func earlierRun(dir spec.Dir) (*spec.Server, error) {
	// A server's description can be made again from etcd, as after a first start that was cut short. A local cluster has secrets.
	if _, err := dir.Secrets(); errors.Is(err, fs.ErrNotExist) {
		return nil, checkStopped(dir)
	}
	described, err := dir.Load()
	if err != nil {
		return nil, err
	}
	if described.Server == nil {
		return nil, fmt.Errorf("%q is a local cluster, made by `coracle up`; give the server another --name", dir.Name())
	}
	return described.Server, checkStopped(dir)
}

func checkStopped(dir spec.Dir) error {
	pid, running, err := filelock.Claimant(dir.Claim())
	if running {
		return fmt.Errorf("the server of cluster %q is running, as process %d; stop it first, or use another --name", dir.Name(), pid)
	}
	return err
}

// checkSameKindOfEtcd keeps a forgotten flag from making a second, empty cluster.
func checkSameKindOfEtcd(dir spec.Dir, earlier *spec.Server, o Options) error {
	switch {
	case earlier == nil:
	case len(earlier.Etcd) > 0 && len(o.Etcd.Endpoints) == 0:
		return fmt.Errorf("cluster %q is in an external etcd; add --etcd-endpoints %s, or use another --name for a new cluster", dir.Name(), strings.Join(earlier.Etcd, ","))
	case len(earlier.Etcd) == 0 && len(o.Etcd.Endpoints) > 0:
		return fmt.Errorf("cluster %q is in the embedded etcd; leave out --etcd-endpoints, or restore a backup into that etcd and use another --name", dir.Name())
	}
	return nil
}

func (s *Server) occupy() error {
	network := "tcp"
	if s.options.Listen.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would open IPv6 as well
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(s.options.Listen))
	if err != nil {
		return fmt.Errorf("serve the API: %w; free that address, or choose another with --listen", err)
	}
	s.listener, s.options.Listen = listener, netip.AddrPortFrom(s.options.Listen.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
	s.closers = append(s.closers, func() { _ = listener.Close() }) // it is closed already if it was served
	if err := os.MkdirAll(string(s.dir), 0o700); err != nil {
		return err
	}
	s.claim, err = filelock.Claim(s.dir.Claim())
	return err
}

// HoldForLife keeps the directory claimed after Close, so that `down` returns only once this process has ended.
func (s *Server) HoldForLife() {
	filelock.KeepForLife(s.claim)
	s.claim = nil
}

func (s *Server) findCluster(ctx context.Context, earlier *spec.Server) (err error) {
	if s.charter, err = readCharter(ctx, s.store); err != nil {
		return err
	}
	afresh := "or start afresh with: coracle delete --name " + s.dir.Name()
	switch {
	case earlier != nil && s.charter == nil:
		return fmt.Errorf("etcd is empty, though this server has served cluster %q; check which etcd it is given, restore a backup, %s", s.dir.Name(), afresh)
	case earlier != nil && s.charter.authority() != earlier.Authority:
		return fmt.Errorf("etcd holds another cluster than the one that this server has served as %q; check which etcd it is given, %s", s.dir.Name(), afresh)
	case s.charter == nil:
		if s.charter, s.founder, err = found(ctx, s.store, s.options); err != nil {
			return err
		}
	}
	return s.charter.admit(s.options)
}

// describe makes the server known: to the other servers, and to the commands on this machine.
func (s *Server) describe(ctx context.Context, endpoints []string) error {
	o := s.options
	hosts := slices.Clone(o.Hosts)
	if listen := o.Listen.Addr(); !listen.IsUnspecified() && listen != o.Advertise {
		hosts = append(hosts, listen.String())
	}
	s.Described = s.charter.description(s.dir, o.Listen, spec.Server{Advertise: o.Advertise, Hosts: hosts, Etcd: endpoints})
	s.roster = &roster{store: s.store, self: registrar.Server{Address: s.Described.InsideAPI(), Hosts: hosts}}
	if err := s.roster.checkPort(ctx); err != nil {
		return err
	}
	if err := s.roster.enter(ctx); err != nil {
		return fmt.Errorf("list this server in etcd: %w", err)
	}
	if err := writeKubeconfig(s.dir, s.Described, s.charter.Secrets.Cluster); err != nil {
		return err
	}
	return s.dir.Save(s.Described)
}

// Run serves until ctx ends. It calls ready once the API answers, with a token if this server has just made the cluster.
func (s *Server) Run(ctx context.Context, ready func(first *enrol.Token)) error {
	return controlplane.Run(ctx, controlplane.Config{
		Dir: s.dir, Cluster: s.Described, Secrets: s.charter.Secrets, Listeners: []net.Listener{s.listener},
		Site: &controlplane.Site{
			Store: s.store, Servers: s.roster.list, NodeCertificateLife: s.options.NodeCertificateLife,
			Serving: func(ctx context.Context, client kubernetes.Interface) error {
				group, ctx := errgroup.WithContext(ctx)
				group.Go(func() error { s.roster.stay(ctx); return nil })
				group.Go(func() error { s.renewKubeconfig(ctx); return nil })
				group.Go(func() error { return s.announce(ctx, client, ready) })
				return group.Wait()
			},
		},
	})
}

// TokenLife is how long a token lasts unless asked otherwise.
const TokenLife = 24 * time.Hour

func (s *Server) announce(ctx context.Context, client kubernetes.Interface, ready func(*enrol.Token)) error {
	if !s.founder {
		ready(nil)
		return nil
	}
	token, err := enrol.NewTokens(client).Create(ctx, s.charter.Secrets.Cluster.Cert, TokenLife, "made with the cluster")
	if ctx.Err() != nil {
		return nil
	}
	if err == nil {
		ready(&token)
	}
	return err
}

// Close lets go of what Open took.
func (s *Server) Close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
	_ = s.claim.Close() // it may be nil, and nothing was written to it
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/label"
	"github.com/coracle/coracle/internal/network/overlay"
)

// standingPatience is how long a node that resumes waits to hear that it has been removed.
const standingPatience = 2 * time.Second

// enrol returns the machine's membership, and stores the settings for its agent. It uses
// the token only if it has to, so that one command line works long after its token has expired.
func (m Machine) enrol(ctx context.Context, o JoinOptions) (*enrol.Member, error) {
	var token enrol.Token
	earlier, err := m.loadSettings()
	if err == nil && o.Token != "" {
		token, err = enrol.ParseToken(o.Token)
	}
	if err != nil {
		return nil, err
	}
	settings := o.Settings
	settings.Format, settings.TokenID = spec.Format, cmp.Or(token.ID, earlier.TokenID)
	member, err := enrol.Open(string(m.Dir))
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("this machine has not joined a cluster")
	} else if err == nil {
		err = m.checkStanding(ctx, member, o)
	}
	switch {
	case err == nil && settings.TokenID == earlier.TokenID:
		err = m.resume(member, earlier.Node, o)
		settings.Node = earlier.Node
	case o.Token != "" && o.URL != "":
		member, err = m.apply(ctx, member, o)
	case err == nil:
		err = errors.New("a token goes with the URL of a server")
		fallthrough
	default:
		err = fmt.Errorf("%w\nJoin with: %s\nMake the token on a server, with: coracle token create", err, m.command("join https://SERVER:6443 --token TOKEN"))
	}
	if err != nil {
		return nil, err
	}
	settings.Node.Name = member.Grant().Name
	return member, m.Dir.SaveMachine(&settings)
}

// checkStanding says why the machine cannot go on as the node that it was. With no server in reach, it can.
func (m Machine) checkStanding(ctx context.Context, member *enrol.Member, o JoinOptions) error {
	grant := member.Grant()
	if name := o.Settings.Node.Name; name != "" && name != grant.Name {
		return fmt.Errorf("this machine has joined as node %q; to rename it, first run: %s", grant.Name, m.command("leave"))
	}
	if o.Address.IsValid() && o.Address != grant.Address {
		return fmt.Errorf("this machine has joined with the address %s, and needs a token to change it", grant.Address)
	}
	ctx, cancel := context.WithTimeout(ctx, standingPatience)
	defer cancel()
	switch err := member.Refresh(ctx); {
	case !errors.As(err, new(enrol.Refusal)):
	case strings.Contains(err.Error(), enrol.RemovedMessage):
		return fmt.Errorf("node %q %s", grant.Name, enrol.RemovedMessage)
	case o.Token != "": // such as a certificate that has expired; otherwise the agent keeps trying, and says why
		return err
	}
	return nil
}

func (m Machine) resume(member *enrol.Member, first spec.Node, o JoinOptions) error {
	grant := member.Grant()
	if err := overlay.Check(m.network(grant)); errors.Is(err, overlay.ErrNoAddress) {
		return fmt.Errorf("resume as node %s: %w; if the address has changed for good, join with --address and a token", grant.Name, err)
	} else if err != nil {
		return fmt.Errorf("resume as node %s: %w", grant.Name, err)
	}
	given := o.Settings.Node
	if len(given.Labels) > 0 && !maps.Equal(given.Labels, first.Labels) || len(given.Taints) > 0 && !slices.Equal(given.Taints, first.Taints) {
		m.Progress.Warn("--label and --taint count only when a machine first joins; change them with kubectl label and kubectl taint")
	}
	if o.URL != "" {
		if server, err := enrol.HostPort(o.URL); err != nil {
			return err
		} else if !slices.Contains(member.Servers(), server) {
			m.Progress.Warn("%s is not used without a new token; the node has the servers %s", o.URL, strings.Join(member.Servers(), ", "))
		}
	}
	m.Progress.Step("Resuming as node %s at %s, with pods in %s", grant.Name, grant.Address, grant.PodRange)
	return nil
}

// apply joins with the token. earlier is nil unless the machine has been a member.
func (m Machine) apply(ctx context.Context, earlier *enrol.Member, o JoinOptions) (*enrol.Member, error) {
	var before enrol.Grant
	if earlier != nil {
		before = earlier.Grant()
	}
	request, err := m.request(ctx, before, o)
	if err != nil {
		return nil, err
	}
	member, err := enrol.Join(ctx, request)
	if err != nil {
		if _, openErr := enrol.Open(request.Dir); errors.As(err, new(enrol.Refusal)) && errors.Is(openErr, fs.ErrNotExist) {
			err = errors.Join(err, m.dismantle(), m.removeState())
		}
		return nil, err
	}
	grant := member.Grant()
	if earlier != nil && grant != before { // the old pods' addresses lead nowhere now
		if err := m.dismantle(); err != nil {
			return nil, err
		}
	}
	if err := overlay.Check(m.network(grant)); err != nil {
		if earlier == nil {
			err = errors.Join(err, member.Leave(ctx), m.dismantle(), m.removeState())
		}
		return nil, err
	}
	m.Progress.Step("Joined as node %s at %s, with pods in %s", grant.Name, grant.Address, grant.PodRange)
	return member, nil
}

func (m Machine) request(ctx context.Context, before enrol.Grant, o JoinOptions) (r enrol.Request, err error) {
	node := o.Settings.Node
	r = enrol.Request{
		Dir: string(m.Dir), URL: o.URL, Token: o.Token, Labels: node.Labels,
		Name: cmp.Or(node.Name, before.Name), Address: cmp.Or(o.Address, before.Address),
	}
	r.Taints = label.Taints(node.Taints)
	if r.Name == "" {
		if r.Name, err = nameOfMachine(); err != nil {
			return r, err
		}
	}
	if !r.Address.IsValid() {
		if r.Address, err = addressTowards(ctx, o.URL); err != nil {
			return r, err
		}
	}
	if err := overlay.CheckMachine(r.Address, m.Dir.NetworkRecord()); err != nil {
		return r, err
	}
	return r, checkPorts(r.Address)
}

func nameOfMachine() (string, error) {
	name, err := os.Hostname()
	if name = strings.ToLower(name); err == nil {
		err = spec.CheckNodeName(name)
	}
	if err != nil {
		return "", fmt.Errorf("name the node after the machine: %w; give it a --node-name", err)
	}
	return name, nil
}

// addressTowards is the machine's address on the way to the server.
func addressTowards(ctx context.Context, url string) (netip.Addr, error) {
	server, err := enrol.HostPort(url)
	if err != nil {
		return netip.Addr{}, err
	}
	host, _, _ := net.SplitHostPort(server) // it has just been joined
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("find the server's IPv4 address: %w", err)
	}
	if addrs[0].IsLoopback() {
		return netip.Addr{}, fmt.Errorf("%s is on loopback, which does not tell where other machines reach this one; give that as --address", host)
	}
	return overlay.SourceFor(addrs[0].Unmap())
}

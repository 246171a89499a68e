package integration

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/cluster/election"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/journal"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/etcdtest"
)

func TestTwoServersShareARealEtcd(t *testing.T) {
	t.Parallel()
	etcd := newEtcd(t)
	killEtcd := etcd.start(t)
	cables := []*cable{newCable(t, etcd.client), newCable(t, etcd.client)}
	var starting []func() *runningServer
	for _, c := range cables {
		options := etcd.options(c.Addr().String())
		options.Services = netip.MustParsePrefix("10.9.0.0/27")
		starting = append(starting, launchServer(t, newServerDir(t), options))
	}
	servers := []*runningServer{starting[0](), starting[1]()}
	if !servers[0].admin.Authority.Equal(servers[1].admin.Authority) || (servers[0].first == nil) == (servers[1].first == nil) {
		t.Fatal("two servers that started together did not make one cluster")
	}
	if servers[0].leader() != servers[0].address {
		slices.Reverse(servers)
		slices.Reverse(cables)
	}
	leader, follower := servers[0], servers[1]

	other := etcd.options(etcd.client)
	other.Services = netip.MustParsePrefix("10.10.0.0/24")
	_, err := openServer(t, newServerDir(t), other)
	wantError(t, "another Service range", err, "differs from this cluster's 10.9.0.0/27")
	other.Etcd.CAFile = etcdtest.NewFiles(t, "127.0.0.1").CA
	_, err = openServer(t, newServerDir(t), other)
	wantError(t, "another CA for etcd", err, "because TLS fails")

	raceForNumbers(t, servers)
	raceToJoin(t, servers)
	raceForQuota(t, servers)
	useControllersThrough(t, follower, "one")

	// The leader loses etcd.
	watch := must(leader.CoreV1().Secrets("default").Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(3600))}))(t)
	cables[0].pull()
	for range watch.ResultChan() {
	}
	_, err = leader.get("v1 Namespace default")
	wantError(t, "a server without etcd", err, "cannot reach etcd")
	follower.awaitLeader(follower, follower)
	useControllersThrough(t, follower, "two")
	cables[0].plug()
	leader.awaitLeader(follower, leader, follower)
	useControllersThrough(t, leader, "three")
	follower.stop()
	leader.awaitLeader(leader, leader)
	useControllersThrough(t, leader, "four")

	// etcd is lost, and restored as docs/servers.md says.
	file := filepath.Join(t.TempDir(), "backup.db")
	leader.create("v1 ConfigMap kept", "")
	must(leader.admin.Backup(t.Context(), file))(t)
	leader.stop()
	killEtcd()
	etcd.dataDir = t.TempDir()
	killEtcd = etcd.start(t)
	_, err = openServer(t, leader.dir, etcd.options(etcd.client))
	wantError(t, "an emptied etcd", err, "etcd is empty")
	killEtcd()
	etcd.dataDir = t.TempDir()
	check(t, snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: file, OutputDataDir: etcd.dataDir, Name: "one", PeerURLs: []string{"https://" + etcd.peer},
		InitialCluster: "one=https://" + etcd.peer, InitialClusterToken: "restored", RevisionBump: 1e9, MarkCompacted: true,
	}))
	etcd.start(t)
	must(launchServer(t, leader.dir, etcd.options(etcd.client))().get("v1 ConfigMap kept"))(t)
}

func (s *runningServer) leader() netip.AddrPort {
	lease, err := s.CoordinationV1().Leases(metav1.NamespaceSystem).Get(s.t.Context(), election.LeaseName, metav1.GetOptions{})
	if err != nil {
		return netip.AddrPort{}
	}
	address, _ := election.LeaderAddress(ptr.Deref(lease.Spec.HolderIdentity, ""))
	return address
}

func (s *runningServer) awaitLeader(leader *runningServer, live ...*runningServer) {
	s.t.Helper()
	var want []string
	for _, server := range live {
		want = append(want, server.address.String())
	}
	slices.Sort(want)
	testenv.Eventually(s.t, fmt.Sprintf("%s leads %s", leader.address, want), func() error {
		got, err := s.admin.LiveServers(s.t.Context())
		if err == nil && (s.leader() != leader.address || !slices.Equal(got, want)) {
			err = fmt.Errorf("%s leads %s", s.leader(), got)
		}
		return err
	})
}

// raceForNumbers asks both servers at once for one node port, and then for more addresses than there are.
func raceForNumbers(t *testing.T, servers []*runningServer) {
	ctx := t.Context()
	create := func(i int, name string, spec corev1.ServiceSpec) error {
		// These writes take turns, so on a crowded machine the last may time out, and yet be stored.
		for attempt := 1; ; attempt++ {
			_, err := servers[i%2].CoreV1().Services("default").Create(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, i)}, Spec: spec}, metav1.CreateOptions{})
			if attempt > 1 && apierrors.IsAlreadyExists(err) {
				return nil
			}
			if !apierrors.IsTimeout(err) || attempt == 4 {
				return err
			}
			t.Logf("asking again for Service %s%d: %v", name, i, err)
		}
	}
	for round := range int32(3) {
		name, port := fmt.Sprintf("port%d-", round), corev1.ServicePort{Port: 80, NodePort: 30000 + round}
		errs := together(4, func(i int) error {
			return create(i, name, corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{port}})
		})
		if successes(errs) != 1 || strings.Count(fmt.Sprint(errs), "provided port is already allocated") != 3 {
			t.Errorf("four Services ask for one node port: %v", errs)
		}
	}
	errs := together(30, func(i int) error { return create(i, "s", corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}) })
	owners := map[string]string{}
	for _, service := range must(servers[0].CoreV1().Services("").List(ctx, metav1.ListOptions{}))(t).Items {
		if other, taken := owners[service.Spec.ClusterIP]; taken {
			t.Errorf("%s and %s both have %s", other, service.Name, service.Spec.ClusterIP)
		}
		owners[service.Spec.ClusterIP] = service.Name
	}
	if len(owners) < 25 || strings.Count(fmt.Sprint(errs), "range is full") != len(errs)-successes(errs) {
		t.Errorf("%d of 30 addresses are given: %v", len(owners), errs)
	}
	// What one server frees, the other can give; and two updates cannot take one port.
	var plain []string
	for i, err := range errs {
		if err == nil {
			plain = append(plain, fmt.Sprint("s", i))
		}
	}
	freed := must(servers[0].CoreV1().Services("default").Get(ctx, plain[2], metav1.GetOptions{}))(t).Spec.ClusterIP
	check(t, servers[0].delete("v1 Service "+plain[2]))
	check(t, create(1, "again", corev1.ServiceSpec{ClusterIP: freed, Ports: []corev1.ServicePort{{Port: 80}}}))
	if errs = together(2, func(i int) error {
		_, err := servers[i].patch("v1 Service "+plain[i], "spec: {type: NodePort, ports: [{port: 80, nodePort: 31000}]}")
		return err
	}); successes(errs) != 1 {
		t.Errorf("two updates ask for one node port: %v", errs)
	}
}

func raceToJoin(t *testing.T, servers []*runningServer) {
	token := servers[0].newToken(testenv.Patience)
	errs := together(4, func(i int) error {
		_, err := enrol.Join(t.Context(), servers[i%2].request(token, "twin", byte(100+i)))
		return err
	})
	if successes(errs) != 1 || strings.Count(fmt.Sprint(errs), "already in use by another machine") != 3 {
		t.Errorf("four machines ask for one name: %v", errs)
	}
	ranges := make([]string, 10)
	errs = together(len(ranges), func(i int) error {
		member, err := enrol.Join(t.Context(), servers[i%2].request(token, fmt.Sprint("n", i), byte(1+i)))
		if err == nil {
			ranges[i] = member.Grant().PodRange.String()
		}
		return err
	})
	if slices.Sort(ranges); successes(errs) != len(errs) || len(slices.Compact(slices.Clone(ranges))) != len(errs) {
		t.Errorf("ten machines got %v, and %v", ranges, errs)
	}
}

func raceForQuota(t *testing.T, servers []*runningServer) {
	servers[1].create("v1 ResourceQuota few", "spec: {hard: {count/podtemplates: 3}}")
	template := func(i int) *corev1.PodTemplate {
		return &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("t", i)}, Template: corev1.PodTemplateSpec{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		}}
	}
	testenv.Eventually(t, "the quota is counted", func() error {
		quota, err := servers[0].CoreV1().ResourceQuotas("default").Get(t.Context(), "few", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			err = fmt.Errorf("its status is %v", quota.Status)
		}
		return err
	})
	for _, s := range servers[:2] {
		s.enforce("v1 ResourceQuota few")
	}
	if errs := together(10, func(i int) error {
		_, err := servers[i%2].CoreV1().PodTemplates("default").Create(t.Context(), template(i), metav1.CreateOptions{})
		return err
	}); successes(errs) == 0 || successes(errs) > 3 {
		t.Errorf("with a quota of three: %v", errs)
	}
}

// useControllersThrough needs a controller, the garbage collector and the leader's journal, whichever server s is.
func useControllersThrough(t *testing.T, s *runningServer, name string) {
	t.Helper()
	owner := s.create("v1 ConfigMap "+name, "")
	s.create("policy/v1 PodDisruptionBudget "+name, fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s}]}", name, owner.GetUID()))
	check(t, s.delete("v1 ConfigMap "+name))
	testenv.Eventually(t, "the owned object is collected", func() error {
		if _, err := s.get("policy/v1 PodDisruptionBudget " + name); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is there: %v", err)
		}
		return nil
	})
	// A follower learns of a new leader within seconds, and until then a deletion is noted without its author.
	testenv.Eventually(t, "the journal knows who deleted a pod", func() error {
		entry, err := s.CoreV1().RESTClient().Get().AbsPath(journal.Path).Param("namespace", "default").Param("name", name).DoRaw(t.Context())
		if err != nil || strings.Contains(string(entry), "kubernetes-admin") {
			return err
		}
		s.create("v1 Pod "+name, "spec: {"+oneContainer+"}")
		check(t, s.delete("v1 Pod "+name))
		return fmt.Errorf("its entry is %s", entry)
	})
}

package store

import (
	"errors"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestWhichMembersCanHoldACluster(t *testing.T) {
	up := func(version string, cluster, leader uint64) member {
		return member{status: &pb.StatusResponse{Version: version, Leader: leader, Header: &pb.ResponseHeader{ClusterId: cluster}}}
	}
	down := member{err: errors.New("connection refused")}
	for _, c := range []struct {
		members []member
		want    string
		mayPass bool
	}{
		{[]member{down, up("3.5.13", 1, 1), up("3.4.31", 1, 1)}, "", false},
		{[]member{down, down}, "etcd is unreachable;", true},
		{[]member{{err: errors.New("x509: unknown authority")}}, "TLS fails", false},
		{[]member{down, down, up("3.6.0", 1, 0)}, "no quorum", true},
		{[]member{up("3.6.0", 1, 1), up("3.6.0", 2, 1)}, "different etcd clusters", false},
		{[]member{up("3.4.23", 1, 1)}, "3.5.13 or newer", false},
		{[]member{up("3.6.0", 1, 1), up("3.5.12", 1, 1)}, "3.5.13 or newer", false},
	} {
		mayPass, err := judge(c.members)
		if mayPass != c.mayPass || (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q and %v, got %v and %v", c.want, c.mayPass, err, mayPass)
		}
	}
}

package kinds_test

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// play takes each object of a file through its life. A document with no kind is a step for the object before it:
//
//	{patch: {...}, via: SUBRESOURCE}   a strategic merge patch; via may be left out
//	{read: VERSION}                    a read in another version, which is then written back
//	{only: create}                     no life beyond a dry run; a comment says why
func (s *session) play(documents []object) {
	for len(documents) > 0 {
		steps := slices.IndexFunc(documents[1:], func(d object) bool { return d["kind"] != nil })
		if steps < 0 {
			steps = len(documents) - 1
		}
		s.live(documents[0], documents[1:1+steps])
		documents = documents[1+steps:]
	}
}

func (s *session) live(sample object, steps []object) {
	name, status := text(sample, "metadata", "name"), sample["status"]
	s.note("# "+text(sample, "kind"), name)
	collection := s.collection(text(sample, "apiVersion"), text(sample, "kind"))
	path, fresh := collection+"/"+name, with(sample, place{"status"}, nil)
	settable := maps.Clone(fresh)
	maps.DeleteFunc(settable, func(key string, _ any) bool { return key == "apiVersion" || key == "kind" })

	s.tryChanges("create", "POST", collection, fresh, settable, mistakes)
	if len(steps) > 0 && steps[0]["only"] != nil {
		return
	}
	s.note("create by update", fmt.Sprint(s.call("PUT", path+"?dryRun=All", fresh).code))
	created := s.call("POST", collection, sample)
	if !created.ok() {
		s.t.Errorf("create %s: %v", path, created.body["message"])
		return
	}
	defer s.remove(path)
	s.note("status when new", fmt.Sprint(additions(nil, object{"status": created.body["status"]})))
	s.table(path)
	s.selectors(collection, sample)
	s.note("update with no version", fmt.Sprint(s.call("PUT", path+"?dryRun=All", with(created.body, place{"metadata", "resourceVersion"}, nil)).code))
	s.tryChanges("update", "PUT", path, created.body, with(settable, place{"metadata", "name"}, nil), edits)
	if status != nil {
		reported := with(created.body, place{"status"}, status)
		s.tryChanges("update status", "PUT", path+"/status", reported, object{"status": status}, mistakes)
		s.noteReply("report status", reported, s.call("PUT", path+"/status", with(reported, place{"metadata", "labels"}, object{"via": "status"})))
		s.table(path)
	}
	for _, step := range steps {
		s.step(path, sample, step)
	}
}

func (s *session) step(path string, sample, step object) {
	before := s.call("GET", path, nil).body
	if version := text(step, "read"); version != "" {
		other := strings.Replace(path, versionPath(text(sample, "apiVersion")), versionPath(version), 1)
		read := s.call("GET", other, nil)
		s.noteReply("read as "+version, nil, read)
		s.note("write back", fmt.Sprint(s.call("PUT", other, read.body).code, additions(before, s.call("GET", path, nil).body)))
		return
	}
	r := s.call("PATCH", strings.TrimSuffix(path+"/"+text(step, "via"), "/"), step["patch"])
	if text(r.body, "kind") == "Scale" {
		s.noteReply("scale", nil, r)
		r = s.call("GET", path, nil)
	}
	s.noteReply(encode(step), before, r)
	s.table(path)
}

var age = regexp.MustCompile(`\b\d+[smhdy](\d+[smhd])?("| ago)|10\.96\.\d+\.\d+|:3\d{4}/|kubernetes-admin|system:apiserver`)

func (s *session) table(path string) {
	table := s.request("GET", path+"?includeObject=None", nil, "application/json;as=Table;g=meta.k8s.io;v=v1").body
	columns, _, _ := unstructured.NestedSlice(table, "columnDefinitions")
	rows, _, _ := unstructured.NestedSlice(table, "rows")
	var cells []string
	for i, column := range columns {
		c, cell := column.(object), rows[0].(object)["cells"].([]any)[i]
		if c["type"] == "date" {
			cell = "*"
		}
		cells = append(cells, fmt.Sprintf("%s(%s %v)=%s", c["name"], c["type"], c["priority"], age.ReplaceAllString(encode(cell), "*")))
	}
	s.note("table", strings.Join(cells, " ")+" "+encode(rows[0].(object)["conditions"]))
}

// selectors notes which of the sample's fields can select it.
func (s *session) selectors(collection string, sample object) {
	var found []string
	for at, value := range places(sample) {
		if len(at) > 2 || strings.ContainsAny(at.String()+encode(value), "[{") {
			continue
		}
		selector := fmt.Sprintf("metadata.name=%s,%s=%v", text(sample, "metadata", "name"), at, value)
		if r := s.call("GET", collection+"?fieldSelector="+url.QueryEscape(selector), nil); r.ok() {
			found = append(found, fmt.Sprintf("%s finds %d", at, len(r.body["items"].([]any))))
		}
	}
	s.note("field selectors", strings.Join(found, ", "))
}

// remove notes how a deletion begins, and then does the work of the controllers that would end it.
func (s *session) remove(path string) {
	before, r := s.call("GET", path, nil).body, s.call("DELETE", path, nil)
	if text(r.body, "kind") == "Status" {
		before = nil
	}
	s.noteReply("delete", before, r)
	s.call("PATCH", path, object{"metadata": object{"finalizers": nil}})
	if text(before, "kind") == "Namespace" {
		s.call("PUT", path+"/finalize", with(s.call("GET", path, nil).body, place{"spec"}, object{}))
	}
	s.call("DELETE", path+"?gracePeriodSeconds=0", nil)
	s.note("afterwards", fmt.Sprint(s.call("GET", path, nil).code))
}

func (s *session) discover(all []kind.Kind) {
	versions := []string{"autoscaling/v1", "events.k8s.io/v1"}
	for _, k := range all {
		versions = append(versions, k.GroupVersionKind().GroupVersion().String())
	}
	for _, version := range slices.Compact(slices.Sorted(slices.Values(versions))) {
		for _, resource := range s.resources(version) {
			s.note(version, encode(with(resource.(object), place{"storageVersionHash"}, nil)))
		}
	}
}

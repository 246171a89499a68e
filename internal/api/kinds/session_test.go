package kinds_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// session talks to one server in one namespace, and writes down the answers.
type session struct {
	t                   *testing.T
	client              *http.Client
	host, namespace     string
	answers, transcript strings.Builder
}

func newSession(t *testing.T, config *rest.Config, namespace string) *session {
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	host, _, err := rest.DefaultServerUrlFor(config)
	check(t, err)
	s := &session{t: t, client: client, host: host.String(), namespace: namespace}
	for _, setup := range [][2]string{{"/api/v1/namespaces", namespace}, {"/api/v1/namespaces/" + namespace + "/serviceaccounts", "default"}} {
		if r := s.call("POST", setup[0], object{"metadata": object{"name": setup[1]}}); !r.ok() && r.code != http.StatusConflict {
			t.Fatalf("POST %s: %v", setup[0], r.body)
		}
	}
	return s
}

type reply struct {
	code     int
	body     object
	warnings []string
}

func (r reply) ok() bool { return r.code < http.StatusMultipleChoices }

func (s *session) call(method, path string, body any) reply {
	return s.request(method, path, body, "application/json")
}

func (s *session) request(method, path string, body any, accept string) reply {
	var content io.Reader
	if body != nil {
		content = strings.NewReader(encode(body))
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.host+path, content)
	check(s.t, err)
	request.Header.Set("Accept", accept)
	request.Header.Set("Content-Type", "application/json")
	if method == "PATCH" {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := s.client.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	r := reply{code: response.StatusCode}
	check(s.t, json.NewDecoder(response.Body).Decode(&r.body))
	warnings, _ := utilnet.ParseWarningHeaders(response.Header.Values("Warning"))
	for _, w := range warnings {
		if !strings.Contains(w.Text, "Coracle") { // those that say what Coracle does not act on
			r.warnings = append(r.warnings, "warning: "+w.Text)
		}
	}
	slices.Sort(r.warnings)
	return r
}

// facts are what two servers must agree on: the fields that a refusal names, or else what became of the object sent.
func (s *session) facts(what string, sent object, r reply) []string {
	if r.ok() {
		return append(additions(sent, r.body), r.warnings...)
	}
	causes, _, _ := unstructured.NestedSlice(r.body, "details", "causes")
	var fields, messages []string
	for _, cause := range causes {
		name, _ := cause.(object)["field"].(string)
		fields, messages = append(fields, name), append(messages, fmt.Sprintf("%s: %q", name, cause.(object)["message"]))
	}
	for _, message := range slices.Compact(slices.Sorted(slices.Values(messages))) {
		fmt.Fprintln(&s.transcript, what, "=>", tidy(message))
	}
	return slices.Compact(slices.Sorted(slices.Values(fields)))
}

func tidy(text string) string {
	text = strings.ReplaceAll(text, "63 bytes", "63 characters") // the library's wording has changed
	return longText.ReplaceAllString(generatedName.ReplaceAllString(text, "*"), "x…")
}

func (s *session) note(what, answer string) {
	fmt.Fprintln(&s.answers, strings.TrimSpace(what+": "+tidy(answer)))
}

// noteReply writes a reply down whole, and returns its facts.
func (s *session) noteReply(what string, sent object, r reply) []string {
	facts := s.facts(what, sent, r)
	s.note(what, fmt.Sprint(r.code, " ", strings.Join(facts, ", ")))
	return facts
}

// tryChanges sends, as a dry run, each change to each place of part. It leaves out of
// its notes what is also true of the object as it stands, and writes the place itself as "~".
func (s *session) tryChanges(what, method, path string, obj, part object, changes func(any) []change) {
	path += "?dryRun=All&fieldValidation=Strict"
	usual := s.noteReply(what, obj, s.call(method, path, obj))
	for at, value := range places(part) {
		var outcomes []string
		for _, c := range changes(value) {
			sent := with(obj, at, c.value)
			r := s.call(method, path, sent)
			facts := s.facts(fmt.Sprint(text(obj, "kind"), " ", what, " ", at, " ", c.name), sent, r)
			if r.ok() {
				facts = slices.DeleteFunc(facts, func(fact string) bool { return slices.Contains(usual, fact) })
			}
			outcomes = append(outcomes, strings.TrimSpace(fmt.Sprint(c.name, " ", r.code, " ", strings.ReplaceAll(strings.Join(facts, ", "), at.String(), "~"))))
		}
		s.note("  "+at.String(), strings.Join(outcomes, " | "))
	}
}

func text(obj object, path ...string) string {
	value, _, _ := unstructured.NestedString(obj, path...)
	return value
}

func versionPath(apiVersion string) string {
	if apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + apiVersion
}

func (s *session) resources(apiVersion string) []any {
	resources, _, _ := unstructured.NestedSlice(s.call("GET", versionPath(apiVersion), nil).body, "resources")
	slices.SortFunc(resources, func(a, b any) int { return cmp.Compare(text(a.(object), "name"), text(b.(object), "name")) })
	return resources
}

func (s *session) collection(apiVersion, kind string) string {
	for _, item := range s.resources(apiVersion) {
		if r := item.(object); r["kind"] == kind && r["namespaced"] == true {
			return versionPath(apiVersion) + "/namespaces/" + s.namespace + "/" + text(r, "name")
		} else if r["kind"] == kind {
			return versionPath(apiVersion) + "/" + text(r, "name")
		}
	}
	s.t.Fatalf("%s does not serve %s", apiVersion, kind)
	return ""
}

package textfile_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/coracle/coracle/internal/textfile"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

// read gives a file's documents as JSON, or the error.
func read(file string) string {
	text, err := textfile.Decode([]byte(file))
	if err != nil {
		return err.Error()
	}
	documents, err := textfile.Documents(text)
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, document := range documents {
		data, err := textfile.JSON(document)
		if err != nil {
			return err.Error()
		}
		all = append(all, string(data))
	}
	return strings.Join(all, " ")
}

func TestEveryWayToWriteADocumentAgrees(t *testing.T) {
	for name, data := range savedas.YAML(t, sample) {
		if got := read(string(data)); got != `{"a":"노드","b":[2,"x/y"]}` {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

var meanings = map[string]string{
	"":                                    "",
	"{\"a\": 1}\n{\"a\": null}[true]":     `{"a":1} {"a":null} [true]`,
	`{"a": "\ud83d\ude00", "<<": "1.0"}`:  `{"\u003c\u003c":"1.0","a":"😀"}`,
	`{"a": ["yes", 1e3, -0.5, {}, []]}`:   `{"a":["yes",1000,-0.5,{},[]]}`,
	"{\"a\": 1,} # note\n---\n{\"b\": 2}": `{"a":1} {"b":2}`,
	"a: yes\nb: 'yes'":                    `{"a":true,"b":"yes"}`,
	"a: &x [1]\nb: &y {c: *x}\nd: *y":     `{"a":[1],"b":{"c":[1]},"d":{"c":[1]}}`,
	"- &p {a: 1, b: 1}\n- &q {<<: *p, b: 2, c: 2}\n- {a: 0, <<: [*q, {c: 3, d: 3}]}": `[{"a":1,"b":1},{"a":1,"b":2,"c":2},{"a":0,"b":2,"c":2,"d":3}]`,

	"a: 1\nb: 2\na: 3":                `line 3: "a" is set on line 1 already; keep one, or part two documents with ---`,
	"{\n\"a\": 1,\n\n\"a\": 2}":       `line 4: "a" is set on line 2 already; keep one, or part two documents with ---`,
	"a: &a [*a]":                      "line 1: the anchor &a contains itself",
	"a:\n  <<: 3":                     "line 2: << takes a mapping, or a list of them",
	"a: {{ .Values.a }}":              "line 1: a key here is a list or a mapping; if it is a {{ template }}, render the file first",
	"{\n  // note: this\n  \"a\": 1}": "line 2: did not find expected ',' or '}' (line 2 is a // comment; start comments with #)",
}

func TestDocumentsMeanWhatTheySay(t *testing.T) {
	for text, want := range meanings {
		if got := read(text); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

func keys(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "k%d: v\n", i)
	}
	return text.String()
}

func TestAFileAtTheLimitsIsRead(t *testing.T) {
	for name, text := range map[string]string{
		"depth":    nested(textfile.MaxDepth, "a"),
		"keys":     keys(textfile.MaxKeys),
		"aliases":  "[&a x" + strings.Repeat(", *a", textfile.MaxAliased) + "]",
		"entries":  strings.Repeat("- a\n", textfile.MaxEntries),
		"comments": strings.Repeat("#\n\n", textfile.MaxEntries) + "a: 1",
	} {
		if documents, err := textfile.Documents([]byte(text)); err != nil || len(documents) != 1 {
			t.Errorf("%s: got %d documents, %v", name, len(documents), err)
		}
	}
}

func TestAFilePastALimitIsRefusedInLittleMemory(t *testing.T) {
	laughs := "a0: &a0 ha\n"
	for i := range 30 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	const deep, many, expands = "deeper than the limit of 200", "limit of 500000 lines and entries", "aliases expand past the limit"
	for name, c := range map[string]struct{ text, want string }{
		"deep YAML":       {nested(textfile.MaxDepth+1, "a"), deep},
		"deep JSON":       {nested(100_000, "1"), deep},
		"very deep YAML":  {nested(100_000, "a"), deep},
		"deep by aliases": {"- &a " + nested(150, "a") + "\n- " + nested(150, "*a"), deep},
		"laughs":          {laughs, expands},
		"one long value":  {"[&a " + strings.Repeat("x", 1<<20) + strings.Repeat(", *a", 17) + "]", expands},
		"short values":    {"[" + strings.Repeat("0,", textfile.Limit/2-1) + "]", many},
		"short lines":     {strings.Repeat("-\n", textfile.Limit/2), many},
		"lists in lines":  {strings.Repeat(strings.Repeat("- ", 100)+"a\n", 80_000), many},
		"keys":            {keys(textfile.MaxKeys + 1), "limit of 10000 keys"},
		"repeated keys":   {strings.Repeat("a: 1\n", textfile.MaxKeys), "is set on line 1 already"},
	} {
		var before, after runtime.MemStats
		text := []byte(c.text)
		runtime.ReadMemStats(&before)
		_, err := textfile.Documents(text)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 64<<20 {
			t.Errorf("%s: refusing it allocated %d MiB", name, used>>20)
		}
	}
}

// FuzzDocuments holds that what Documents accepts is plain: any reader can walk it without care.
func FuzzDocuments(f *testing.F) {
	for text := range meanings {
		f.Add(text)
	}
	var check func(t *testing.T, node *yaml.Node)
	check = func(t *testing.T, node *yaml.Node) {
		seen := map[string]bool{}
		if node.Kind == yaml.AliasNode || node.Anchor != "" || node.Kind == yaml.MappingNode && len(node.Content)%2 != 0 {
			t.Fatalf("line %d has %+v", node.Line, node)
		}
		for i, inner := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 0 {
				if inner.Kind != yaml.ScalarNode || seen[inner.Value] || inner.Value == "<<" && inner.Tag == "!!merge" {
					t.Fatalf("line %d has the key %+v", inner.Line, inner)
				}
				seen[inner.Value] = true
			}
			check(t, inner)
		}
	}
	f.Fuzz(func(t *testing.T, file string) {
		documents, _ := textfile.Documents([]byte(savedas.Decoded(file)))
		for _, document := range documents {
			check(t, document)
		}
	})
}

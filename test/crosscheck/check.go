package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// checker parses each file once, for all platforms.
type checker struct {
	positions *token.FileSet
	parsed    map[source]*ast.File
	// onLinux has the files of each package in the build that is really compiled.
	onLinux map[string][]string
}

type source struct {
	path   string
	bodies bool
}

// check returns a line for each fault of the packages, or of those that they import, on each platform without cgo.
func check(dir string, platforms, patterns []string) (faults []string, err error) {
	c := &checker{positions: token.NewFileSet(), parsed: map[source]*ast.File{}, onLinux: map[string][]string{}}
	native, err := list(dir, "linux/amd64", "1", patterns)
	if err != nil {
		return nil, err
	}
	for _, p := range native {
		c.onLinux[p.ImportPath] = append(p.GoFiles, p.CgoFiles...)
	}
	for _, platform := range platforms {
		packages, err := list(dir, platform, "0", patterns)
		if err != nil {
			return nil, err
		}
		c.platform(path.Base(platform), packages, func(fault any) { faults = append(faults, fmt.Sprintf("%s: %v", platform, fault)) })
	}
	return faults, nil
}

func (c *checker) platform(arch string, packages []listed, report func(fault any)) {
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	// differs has the packages that may offer other names than they do on Linux.
	differs := map[string]bool{}
	for _, p := range packages {
		if p.Error != nil {
			report(p.Error.Err)
			continue
		} else if p.ImportPath == "unsafe" {
			continue
		}
		otherFiles := !slices.Equal(p.GoFiles, c.onLinux[p.ImportPath])
		// The rest of the standard library offers the same everywhere.
		differs[p.ImportPath] = otherFiles && (!p.Standard || strings.HasPrefix(p.ImportPath, "syscall") || p.ImportPath == "log/syslog")
		bodies := !p.Standard && (p.Module.Main || otherFiles || slices.ContainsFunc(p.Imports, func(path string) bool { return differs[path] }))
		config := types.Config{
			Importer: imports{checked, p.ImportMap}, Sizes: types.SizesFor("gc", arch),
			IgnoreFuncBodies: !bodies, Error: func(err error) { report(err) },
		}
		checked[p.ImportPath], _ = config.Check(p.ImportPath, c.positions, c.files(p, bodies, report), nil) // Error has heard
	}
}

func (c *checker) files(p listed, bodies bool, report func(fault any)) (files []*ast.File) {
	for _, name := range p.GoFiles {
		key := source{filepath.Join(p.Dir, name), bodies}
		if c.parsed[key] == nil {
			file, err := parser.ParseFile(c.positions, key.path, nil, parser.SkipObjectResolution)
			if err != nil {
				report(err)
				continue
			}
			if !bodies {
				dropBodies(file)
			}
			c.parsed[key] = file
		}
		files = append(files, c.parsed[key])
	}
	return files
}

// dropBodies frees most of a file's memory.
func dropBodies(file *ast.File) {
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
			function.Body.List = nil
		}
	}
}

// imports resolves one package's imports.
type imports struct {
	checked  map[string]*types.Package
	vendored map[string]string
}

func (i imports) Import(path string) (*types.Package, error) {
	if p := i.checked[cmp.Or(i.vendored[path], path)]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("%s does not build", path)
}

package demo

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/coracle/coracle/internal/imagebuild"
)

// ImageName is the image that the tours and the guides run.
const ImageName = "web:demo"

func saveImage(path, program string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(WriteImage(file, program), file.Close())
}

// WriteImage packs this program, with the C libraries that it has loaded, as a web server.
func WriteImage(w io.Writer, program string) error {
	programs, err := libraries(program)
	if err != nil {
		return fmt.Errorf("find the program's libraries: %w", err)
	}
	programs["/bin/coracle"] = program
	return imagebuild.Image{
		Tags:     []string{ImageName},
		Programs: programs,
		Config:   v1.Config{Entrypoint: []string{"coracle", "demo", AppCommand}, Cmd: []string{"serve"}, Env: []string{"PATH=/bin", "LD_LIBRARY_PATH=/lib"}},
	}.Write(w)
}

// libraries maps paths in the image to the loader and the shared libraries. A static program has none.
func libraries(program string) (map[string]string, error) {
	found := map[string]string{}
	loader, err := loaderOf(program)
	if err != nil || loader == "" {
		return found, err
	}
	found[loader] = loader
	mapped, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(mapped)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && strings.Contains(filepath.Base(line), ".so") {
			path := strings.TrimSpace(line[start:])
			found["/lib/"+soName(path)] = path
		}
	}
	return found, nil
}

func loaderOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			path, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(path), "\x00"), err
		}
	}
	return "", nil
}

// soName is the name that the loader looks for, which the file may have only as a link.
func soName(path string) string {
	if file, err := elf.Open(path); err == nil {
		defer file.Close()
		if names, err := file.DynString(elf.DT_SONAME); err == nil && len(names) == 1 {
			return names[0]
		}
	}
	return filepath.Base(path)
}

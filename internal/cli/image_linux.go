package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/image/oci"
)

func newImage(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:     "image",
		Aliases: []string{"images"},
		Short:   "Load, list and remove container images",
		Long:    "Every node of every cluster shares one store of images. No cluster has to be running.",
	}, a.asRoot(newImageLoad(a)), newImageList(a), a.asRoot(newImageRemove(a)))
}

func openImages() (*image.Store, error) {
	home, err := spec.FindHome()
	if err != nil {
		return nil, err
	}
	return image.Open(home.Images())
}

func newImageLoad(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load [FILE...]",
		Short: "Load images from archives",
		Long: `Load the images in "docker save" or OCI archives, which may be compressed. With no
file, or with -, read standard input. Pods use a loaded image whatever their pull
policy says, until it is removed.`,
		Example: `  coracle image load nginx.tar httpd.tar.gz
  docker save myapp:dev | coracle image load`,
	}
	tag := cmd.Flags().StringP("tag", "t", "", "name the image NAME:TAG, whatever its archive calls it")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if len(files) == 0 {
			files = []string{"-"}
		} else if len(files) > 1 && *tag != "" {
			return errors.New("--tag names one image, so it takes one file")
		}
		store, err := openImages()
		if err != nil {
			return err
		}
		var failures []error
		for _, file := range files {
			if err := a.loadImages(cmd.Context(), store, file, *tag); err != nil {
				failures = append(failures, err)
			}
		}
		return errors.Join(failures...)
	}
	return cmd
}

func (a *app) loadImages(ctx context.Context, store *image.Store, path, tag string) error {
	in, from, options := a.In, "standard input", image.LoadOptions{Name: tag}
	if path != "-" {
		file, err := openArchive(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in, from, options.Repository = file, path, repositoryFor(path)
	} else if isTerminal(in) {
		return errors.New("name an archive, or pipe one in: docker save IMAGE | coracle image load")
	}
	status := a.progress.line()
	status.show("Reading %s", from)
	options.Progress = func(name string, layers, of int) {
		status.show("Unpacking %s: layer %d of %d", oci.Familiar(name), layers, of)
	}
	images, err := store.Load(ctx, in, options)
	status.clear()
	if err != nil {
		return fmt.Errorf("load %s: %w", from, err)
	}
	for _, name := range images {
		fmt.Fprintln(a.Out, "Loaded", oci.Familiar(name))
		if loaded, err := store.Find(name); err == nil && loaded.Platform != oci.Platform {
			a.progress.Warn("%s is for %s, and this machine is %s; its programs may fail with \"exec format error\"", oci.Familiar(name), loaded.Platform, oci.Platform)
		}
	}
	return nil
}

func openArchive(path string) (*os.File, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, os.ErrNotExist) && strings.Contains(path, ":"):
		return nil, fmt.Errorf("there is no file %s; to load the image of that name from Docker, run: docker save %[1]s | coracle image load", path)
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is a directory; if it is an OCI layout, run: tar -C %[1]q -c . | coracle image load --tag NAME:TAG", path)
	}
	return os.Open(path)
}

// repositoryFor names an image after its file, for an archive that does not name it.
func repositoryFor(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return strings.ToLower(strings.ReplaceAll(name, " ", "-"))
}

func newImageList(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the images", Example: "  coracle image list -o json", Args: cobra.NoArgs}
	output := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		images, err := listImages()
		if err != nil {
			return err
		}
		return output.print(a.Out, images, func(w io.Writer) {
			if len(images) == 0 {
				a.progress.Note("There is no image. Add one with: coracle image load FILE")
				return
			}
			row(w, "NAME", "ID", "SIZE", "SOURCE", "LAST USED")
			for _, i := range images {
				source, used := "pulled", "in use"
				if i.Loaded {
					source = "loaded"
				}
				if !i.Held {
					used = duration.HumanDuration(time.Since(i.LastUsed)) + " ago"
				}
				for _, name := range familiarNames(i) {
					row(w, name, strings.TrimPrefix(i.ID, "sha256:")[:image.ShortID], humanize.IBytes(uint64(i.Size)), source, used)
				}
			}
		})
	}
	return cmd
}

func listImages() ([]image.Image, error) {
	store, err := openImages()
	if err != nil {
		return nil, err
	}
	return store.List()
}

// familiarNames are an image's tags or, if it has none, its digests.
func familiarNames(i image.Image) (names []string) {
	full := i.Names
	if len(full) == 0 {
		full = i.Digests
	}
	for _, name := range full {
		names = append(names, oci.Familiar(name))
	}
	return names
}

func newImageRemove(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "remove IMAGE...",
		Aliases: []string{"rm"},
		Short:   "Remove images, by name or ID",
		Long:    "Remove a name, and the image with its last name. Containers that use it keep running.",
		Example: "  coracle image remove nginx:alpine",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: completeWith(func() (names []string) {
			images, _ := listImages() // completion has nowhere to show an error
			for _, i := range images {
				names = append(names, familiarNames(i)...)
			}
			return names
		}),
		RunE: func(_ *cobra.Command, names []string) error {
			store, err := openImages()
			if err != nil {
				return err
			}
			var failures []error
			for _, name := range names {
				switch err := store.Remove(name); {
				case errors.Is(err, image.ErrNotFound):
					failures = append(failures, fmt.Errorf("%w; see: coracle image list", err))
				case err != nil:
					failures = append(failures, fmt.Errorf("remove %s: %w", name, err))
				default:
					fmt.Fprintln(a.Out, "Removed", name)
				}
			}
			return errors.Join(failures...)
		},
	}
}

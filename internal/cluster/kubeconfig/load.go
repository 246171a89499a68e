package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/coracle/coracle/internal/textfile"
)

// Loader finds kubeconfigs as kubectl does, and reads them as Coracle reads every file.
type Loader struct {
	*clientcmd.ClientConfigLoadingRules
}

// NewLoader reads the file at path or, if that is empty, those that kubectl would.
func NewLoader(path string) Loader {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return Loader{rules}
}

// Load merges the files. The first to have a name, or a current context, wins.
func (l Loader) Load() (*api.Config, error) {
	merged := api.NewConfig()
	for _, path := range slices.Backward(l.GetLoadingPrecedence()) {
		config, err := load(path)
		if errors.Is(err, fs.ErrNotExist) && l.ExplicitPath == "" {
			continue
		} else if err != nil {
			return nil, err
		}
		merged.CurrentContext = cmp.Or(config.CurrentContext, merged.CurrentContext)
		maps.Copy(merged.Clusters, config.Clusters)
		maps.Copy(merged.Contexts, config.Contexts)
		maps.Copy(merged.AuthInfos, config.AuthInfos)
	}
	return merged, nil
}

// WhyEmpty says why a context, or else the current one, leads to no server. client-go says only that there is no configuration.
func (l Loader) WhyEmpty(context string) error {
	config, err := l.Load()
	if err != nil {
		return err
	}
	files := strings.Join(l.GetLoadingPrecedence(), ", ")
	context = cmp.Or(context, config.CurrentContext)
	switch chosen := config.Contexts[context]; {
	case len(config.Contexts) == 0:
		return fmt.Errorf("there is no context in %s", files)
	case chosen == nil:
		return fmt.Errorf("no context is current in %s; choose one with --context", files)
	case config.Clusters[chosen.Cluster] == nil:
		return fmt.Errorf("the context %q names the cluster %q, which is not in %s", context, chosen.Cluster, files)
	default:
		return clientcmd.ErrEmptyConfig
	}
}

func load(path string) (*api.Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	config, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	return config, clientcmd.ResolveLocalPaths(config)
}

func decode(text []byte) (*api.Config, error) {
	document, err := parse(text)
	if err != nil {
		return nil, err
	}
	if text, err = textfile.JSON(document); err != nil {
		return nil, err
	}
	return clientcmd.Load(text)
}

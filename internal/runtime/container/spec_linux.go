package container

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer/configs"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/launch"
)

// draft is a container that is being created.
type draft struct {
	*Runtime
	id, cgroup string
	sandbox    *sandbox
	config     *cri.ContainerConfig
	security   *cri.LinuxContainerSecurityContext
	image      image.Image
}

// spec needs the container's root to be mounted.
func (d *draft) spec() (*launch.Spec, error) {
	config, configErr := d.isolation()
	command, commandErr := d.command()
	if err := errors.Join(configErr, commandErr); err != nil {
		return nil, err
	}
	var err error
	command.Filter, err = d.writeFilter(config.Capabilities)
	return &launch.Spec{Config: config, Command: command, StdinOnce: d.config.StdinOnce}, err
}

func (d *draft) isolation() (*configs.Config, error) {
	privileged := d.security.GetPrivileged()
	config := &configs.Config{
		Rootfs:          d.layout.Rootfs(d.id),
		Readonlyfs:      d.security.GetReadonlyRootfs(),
		NoNewPrivileges: d.security.GetNoNewPrivs(),
		OomScoreAdj:     new(max(int(d.config.GetLinux().GetResources().GetOomScoreAdj()), lowestOOMScore())),
		// The cgroup exists and has its limits, so only the device rules are libcontainer's to set.
		Cgroups: &cgroups.Cgroup{Path: d.cgroup, Resources: new(cgroups.Resources)},
	}
	if !privileged {
		config.MaskPaths, config.ReadonlyPaths = d.security.GetMaskedPaths(), d.security.GetReadonlyPaths()
	}
	var errs [6]error
	config.Namespaces, errs[0] = d.namespaces(d.sandbox, d.security.GetNamespaceOptions(), privileged)
	config.Mounts, errs[1] = d.mounts()
	config.RootPropagation, errs[2] = allowPropagation(d.config.Mounts)
	config.Capabilities, errs[3] = capabilitiesOf(d.security)
	config.Devices, config.Cgroups.Devices, errs[4] = devicesOf(privileged)
	config.Rlimits, errs[5] = openFilesLimit()
	if !hasCgroups() {
		// Given no path, libcontainer tries one, and goes on without when it finds the node's tree read-only.
		config.RootlessCgroups = true
		config.Cgroups.Path, config.Cgroups.Name, config.Cgroups.Rootless = "", d.id, true
	}
	return config, errors.Join(errs[:]...)
}

func (d *draft) command() (launch.Command, error) {
	hostname := d.sandbox.Own.config().Hostname
	if hostNetwork(d.sandbox.Own.config()) {
		hostname, _ = os.Hostname() // the sandbox was made with it
	}
	command, err := commandOf(d.config, d.image, hostname)
	if err != nil {
		return command, err
	}
	if err := setUser(&command, d.layout.Rootfs(d.id), d.security, d.image.Config.User); err != nil {
		return command, err
	}
	return command, keepToMappedIDs(&command, d.security.GetSupplementalGroups())
}

// commandOf lays what the pod says over what the image says. Of two variables with one name, the later counts.
func commandOf(config *cri.ContainerConfig, image image.Image, hostname string) (launch.Command, error) {
	program, args := config.Command, config.Args
	if len(program) == 0 {
		if len(args) == 0 {
			args = image.Config.Cmd
		}
		if !slices.Equal(image.Config.Entrypoint, []string{""}) { // which is how a Dockerfile unsets it
			program = image.Config.Entrypoint
		}
	}
	command := launch.Command{
		Args: slices.Concat(program, args),
		Env: slices.Concat(
			[]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOSTNAME=" + hostname},
			terminalEnv(config.Tty), image.Config.Env),
		Dir:   path.Join("/", cmp.Or(config.WorkingDir, image.Config.WorkingDir)),
		Stdin: config.Stdin, Terminal: config.Tty,
	}
	for _, variable := range config.Envs {
		command.Env = append(command.Env, variable.Key+"="+string(variable.Value))
	}
	if len(command.Args) == 0 {
		return command, errors.New("no command specified")
	}
	return command, nil
}

func terminalEnv(terminal bool) []string {
	if terminal {
		return []string{"TERM=xterm"}
	}
	return nil
}

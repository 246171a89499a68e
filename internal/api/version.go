package api

import (
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"

	"github.com/coracle/coracle/internal/version"
)

// reportedVersion answers /version with version.Kubernetes, in place of the libraries' placeholder.
type reportedVersion struct{ compatibility.EffectiveVersion }

func newVersion() reportedVersion {
	return reportedVersion{compatibility.NewEffectiveVersionFromString(version.Kubernetes, "", "")}
}

func (v reportedVersion) Info() *apiversion.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = version.Kubernetes, ""
	return info
}

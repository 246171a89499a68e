package podspec

import (
	"net"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// LongISCSIName is the complaint about a volume whose name makes its iSCSI interface's too long.
const LongISCSIName = "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters if iscsi.initiatorName is specified."

// ValidateSource checks a volume source that refers to storage outside the pod, whether it is
// inline or a PersistentVolume's. The other types, and nil, pass.
func ValidateSource(at check.At, source any) {
	switch s := source.(type) {
	case *corev1.HostPathVolumeSource:
		if at.Child("path").Present(s.Path) {
			NoBacksteps(at.Child("path"), s.Path)
			check.OptionalOneOf(at.Child("type"), s.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory,
				corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
		}
	case *corev1.LocalVolumeSource:
		at.RequireSet(s, "path")
		NoBacksteps(at.Child("path"), s.Path)
	case *corev1.GitRepoVolumeSource:
		at.RequireSet(s, "repository")
		descendingPath(at.Child("directory"), s.Directory)
	case *corev1.NFSVolumeSource:
		at.RequireSet(s, "server", "path")
		if !path.IsAbs(s.Path) {
			at.Child("path").Invalid(s.Path, "must be an absolute path")
		}
	case *corev1.CSIVolumeSource:
		ValidateDriverName(at.Child("driver"), s.Driver)
		if ref := s.NodePublishSecretRef; ref != nil && at.Child("nodePublishSecretRef", "name").Present(ref.Name) {
			at.Child("name").Is(ref.Name, check.Subdomain)
		}
	case *corev1.CSIPersistentVolumeSource:
		validatePersistentCSI(at, s)
	case *corev1.FlexVolumeSource:
		validateFlex(at, s.Driver, s.Options)
	case *corev1.FlexPersistentVolumeSource:
		validateFlex(at, s.Driver, s.Options)
	case *corev1.ISCSIVolumeSource:
		validateISCSI(at, s)
	case *corev1.ISCSIPersistentVolumeSource:
		validatePersistentISCSI(at, s)
	case *corev1.FCVolumeSource:
		validateFibreChannel(at, s)
	default:
		validateCloudSource(at, source)
		validateClusterSource(at, source)
	}
}

func validateCloudSource(at check.At, source any) {
	switch s := source.(type) {
	case *corev1.GCEPersistentDiskVolumeSource:
		at.RequireSet(s, "pdName")
		validatePartition(at, s.Partition)
	case *corev1.AWSElasticBlockStoreVolumeSource:
		at.RequireSet(s, "volumeID")
		validatePartition(at, s.Partition)
	case *corev1.AzureDiskVolumeSource:
		validateAzureDisk(at, s)
	case *corev1.AzureFileVolumeSource:
		at.RequireSet(s, "secretName", "shareName")
	case *corev1.AzureFilePersistentVolumeSource:
		at.RequireSet(s, "secretName", "shareName")
		if s.SecretNamespace != nil {
			at.Child("secretNamespace").Present(*s.SecretNamespace)
		}
	case *corev1.CinderVolumeSource:
		at.RequireSet(s, "volumeID")
		validateLocalSecret(at.Child("secretRef"), s.SecretRef)
	case *corev1.CinderPersistentVolumeSource:
		at.RequireSet(s, "volumeID")
		if s.SecretRef != nil {
			at.Child("secretRef").RequireSet(s.SecretRef, "name", "namespace")
		}
	case *corev1.VsphereVirtualDiskVolumeSource:
		at.RequireSet(s, "volumePath")
	case *corev1.PhotonPersistentDiskVolumeSource:
		at.RequireSet(s, "pdID")
	}
}

func validateClusterSource(at check.At, source any) {
	switch s := source.(type) {
	case *corev1.GlusterfsVolumeSource:
		at.RequireSet(s, "endpoints", "path")
	case *corev1.GlusterfsPersistentVolumeSource:
		at.RequireSet(s, "endpoints", "path")
		if s.EndpointsNamespace != nil {
			at.Child("endpointsNamespace").Is(*s.EndpointsNamespace, check.Label)
		}
	case *corev1.RBDVolumeSource, *corev1.RBDPersistentVolumeSource:
		at.RequireSet(s, "monitors", "image")
	case *corev1.CephFSVolumeSource, *corev1.CephFSPersistentVolumeSource:
		at.RequireSet(s, "monitors")
	case *corev1.ScaleIOVolumeSource, *corev1.ScaleIOPersistentVolumeSource:
		at.RequireSet(s, "gateway", "system", "volumeName")
	case *corev1.PortworxVolumeSource:
		at.RequireSet(s, "volumeID")
	case *corev1.QuobyteVolumeSource:
		validateQuobyte(at, s)
	case *corev1.FlockerVolumeSource:
		validateFlocker(at, s)
	case *corev1.StorageOSVolumeSource:
		validateStorageOS(at, s.VolumeName, s.VolumeNamespace)
		validateLocalSecret(at.Child("secretRef"), s.SecretRef)
	case *corev1.StorageOSPersistentVolumeSource:
		validateStorageOS(at, s.VolumeName, s.VolumeNamespace)
		if s.SecretRef != nil {
			at.Child("secretRef").RequireSet(s.SecretRef, "name", "namespace")
		}
	}
}

func validateLocalSecret(at check.At, ref *corev1.LocalObjectReference) {
	if ref != nil {
		at.Child("name").Present(ref.Name)
	}
}

func validatePartition(at check.At, partition int32) {
	if partition != 0 {
		check.InRange(at.Child("partition"), &partition, 1, 255)
	}
}

// ValidateDriverName checks the name of a CSI or a device driver.
func ValidateDriverName(at check.At, name string) {
	if at.Present(name) {
		at.MaxBytes(len(name), 63)
		at.Problems(name, check.Subdomain(strings.ToLower(name)))
	}
}

func validatePersistentCSI(at check.At, s *corev1.CSIPersistentVolumeSource) {
	ValidateDriverName(at.Child("driver"), s.Driver)
	at.RequireSet(s, "volumeHandle")
	for _, name := range []string{"controllerPublishSecretRef", "controllerExpandSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef"} {
		if ref := check.Field(s, name).(*corev1.SecretReference); ref != nil {
			at.Child(name, "name").Needs(ref.Name, check.Subdomain)
			at.Child(name, "namespace").Needs(ref.Namespace, check.Label)
		}
	}
}

func validateFlex(at check.At, driver string, options map[string]string) {
	at.Child("driver").Present(driver)
	for _, key := range check.Sorted(options) {
		domain, _, _ := strings.Cut(strings.ToLower(key), "/")
		if strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io") {
			at.Child("options").Key(key).Invalid(key, "kubernetes.io and k8s.io namespaces are reserved")
		}
	}
}

var iscsiName = check.Pattern(`^(iqn.*)?iqn\.\d{4}-\d{2}\.[[:alnum:].-]+:[^,;*&$|\s]+$|^eui.[[:alnum:]]{16}$|^naa.[[:alnum:]]{32}$`)

func iscsiFormat(name string) []string {
	if !slices.Contains([]string{"iqn", "eui", "naa"}, name[:min(3, len(name))]) {
		return []string{"must be valid format starting with iqn, eui, or naa"}
	}
	return check.Complaints(check.If(!iscsiName(name), "must be valid format"))
}

func validateISCSI(at check.At, s *corev1.ISCSIVolumeSource) {
	at.RequireSet(s, "targetPortal")
	at.Child("iqn").Needs(s.IQN, iscsiFormat)
	check.InRange(at.Child("lun"), &s.Lun, 0, 255)
	if s.DiscoveryCHAPAuth || s.SessionCHAPAuth {
		at.RequireSet(s, "secretRef")
	}
	at.Child("initiatorname").IfSet(s.InitiatorName, iscsiFormat)
}

func validatePersistentISCSI(at check.At, s *corev1.ISCSIPersistentVolumeSource) {
	inline := &corev1.ISCSIVolumeSource{
		TargetPortal: s.TargetPortal, IQN: s.IQN, Lun: s.Lun, InitiatorName: s.InitiatorName,
		DiscoveryCHAPAuth: s.DiscoveryCHAPAuth, SessionCHAPAuth: s.SessionCHAPAuth,
	}
	if s.SecretRef != nil {
		inline.SecretRef = &corev1.LocalObjectReference{Name: s.SecretRef.Name}
	}
	validateISCSI(at, inline)
	validateLocalSecret(at.Child("secretRef"), inline.SecretRef)
}

func validateFibreChannel(at check.At, s *corev1.FCVolumeSource) {
	if len(s.TargetWWNs) == 0 {
		at.Child("targetWWNs").NotEmpty(len(s.WWIDs), "must specify either targetWWNs or wwids, but not both")
		return
	}
	if len(s.WWIDs) > 0 {
		at.Child("targetWWNs").Invalid(s.TargetWWNs, "targetWWNs and wwids can not be specified simultaneously")
	}
	if s.Lun == nil {
		at.Child("lun").Required("lun is required if targetWWNs is specified")
	}
	check.InRange(at.Child("lun"), s.Lun, 0, 255)
}

func validateAzureDisk(at check.At, s *corev1.AzureDiskVolumeSource) {
	at.RequireSet(s, "diskName", "diskURI")
	check.OptionalOneOf(at.Child("cachingMode"), s.CachingMode,
		corev1.AzureDataDiskCachingNone, corev1.AzureDataDiskCachingReadOnly, corev1.AzureDataDiskCachingReadWrite)
	check.OptionalOneOf(at.Child("kind"), s.Kind, corev1.AzureDedicatedBlobDisk, corev1.AzureManagedDisk, corev1.AzureSharedBlobDisk)
	prefix, form := "https://", "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"
	if *s.Kind == corev1.AzureManagedDisk {
		prefix, form = "/subscriptions/", "/subscriptions/{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}"
	}
	if !strings.HasPrefix(s.DataDiskURI, prefix) {
		at.Child("diskURI").NotSupported(s.DataDiskURI, form)
	}
}

func validateQuobyte(at check.At, s *corev1.QuobyteVolumeSource) {
	const form = "must be a host:port pair or multiple pairs separated by commas"
	switch {
	case !at.Child("registry").NotEmpty(len(s.Registry), form):
	case len(s.Tenant) > 64:
		at.Child("tenant").Required("must be a UUID and may not exceed a length of 64 characters")
	default:
		for pair := range strings.SplitSeq(s.Registry, ",") {
			if _, _, err := net.SplitHostPort(pair); err != nil {
				at.Child("registry").Invalid(s.Registry, form)
			}
		}
	}
	at.RequireSet(s, "volume")
}

func validateFlocker(at check.At, s *corev1.FlockerVolumeSource) {
	at.NotEmpty(len(s.DatasetName+s.DatasetUUID), "one of datasetName and datasetUUID is required")
	if s.DatasetName != "" && s.DatasetUUID != "" {
		at.Invalid("resource", "datasetName and datasetUUID can not be specified simultaneously")
	}
	if strings.Contains(s.DatasetName, "/") {
		at.Child("datasetName").Invalid(s.DatasetName, "must not contain '/'")
	}
}

func validateStorageOS(at check.At, name, namespace string) {
	at.Child("volumeName").Needs(name, check.Label)
	at.Child("volumeNamespace").May(namespace, check.Label)
}

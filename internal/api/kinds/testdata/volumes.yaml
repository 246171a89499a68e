apiVersion: v1
kind: PodTemplate
metadata: {name: mounts}
template:
  spec:
    containers:
    - name: app
      image: app
      volumeMounts:
      - {name: scratch, mountPath: /a, subPath: a, mountPropagation: HostToContainer}
      - {name: host, mountPath: /b, subPathExpr: $(A), readOnly: true, recursiveReadOnly: Enabled}
      volumeDevices: [{name: claim, devicePath: /dev/a}]
    volumes:
    - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1}}
    - {name: host, hostPath: {path: /var, type: Directory}}
    - {name: claim, persistentVolumeClaim: {claimName: data}}
    - name: own
      ephemeral:
        volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}
---
{patch: {template: {spec: {volumes: [{name: two, hostPath: {path: /a}, emptyDir: {}, cephfs: {}}]}}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: files}
template:
  spec:
    containers: [{name: app, image: app}]
    volumes:
    - {name: secret, secret: {secretName: keys, defaultMode: 256, items: [{key: a, path: a, mode: 256}]}}
    - {name: config, configMap: {name: settings, items: [{key: a, path: a}]}}
    - name: downward
      downwardAPI:
        items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: cpu, resourceFieldRef: {containerName: app, resource: limits.memory}}]
    - name: projected
      projected:
        sources:
        - secret: {name: keys, items: [{key: a, path: a}]}
        - configMap: {name: settings, items: [{key: a, path: b}]}
        - downwardAPI: {items: [{path: c, fieldRef: {fieldPath: metadata.name}}]}
        - serviceAccountToken: {path: token, expirationSeconds: 600}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: network-storage}
template:
  spec:
    containers: [{name: app, image: app}]
    volumes:
    - {name: nfs, nfs: {server: nas, path: /a}}
    - {name: iscsi, iscsi: {targetPortal: nas, iqn: "iqn.2001-04.com.example:a", lun: 1, chapAuthSession: true, secretRef: {name: a}, initiatorName: eui.0123456789ABCDEF}}
    - {name: fc, fc: {targetWWNs: [a], lun: 1}}
    - {name: csi, csi: {driver: disk.example.com, nodePublishSecretRef: {name: a}}}
    - {name: flex, flexVolume: {driver: a/b, options: {a: b}}}
    - {name: git, gitRepo: {repository: a, directory: a}}
    - {name: gluster, glusterfs: {endpoints: a, path: a}}
    - {name: rbd, rbd: {monitors: [a], image: a}}
    - {name: ceph, cephfs: {monitors: [a]}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: vendor-storage}
template:
  spec:
    containers: [{name: app, image: app}]
    volumes:
    - {name: gce, gcePersistentDisk: {pdName: a, partition: 1}}
    - {name: aws, awsElasticBlockStore: {volumeID: a, partition: 1}}
    - {name: disk, azureDisk: {diskName: a, diskURI: /subscriptions/a, kind: Managed, cachingMode: None}}
    - {name: file, azureFile: {secretName: a, shareName: a}}
    - {name: cinder, cinder: {volumeID: a, secretRef: {name: a}}}
    - {name: vsphere, vsphereVolume: {volumePath: a}}
    - {name: photon, photonPersistentDisk: {pdID: a}}
    - {name: portworx, portworxVolume: {volumeID: a}}
    - {name: scaleio, scaleIO: {gateway: a, system: a, volumeName: a, secretRef: {name: a}}}
    - {name: storageos, storageos: {volumeName: a, volumeNamespace: a, secretRef: {name: a}}}
    - {name: quobyte, quobyte: {registry: "a:1", volume: a, tenant: a}}
    - {name: flocker, flocker: {datasetName: a}}

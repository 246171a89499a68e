package express

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// longestWrite is the general handlers' limit.
const longestWrite = 34 * time.Second

// errUnusual hands a request to the general handlers. Nothing has been stored for it.
var errUnusual = errors.New("not a plain write")

// write is one request.
type write struct {
	*route
	lane    *Lane
	info    *request.RequestInfo
	body    []byte
	decoder runtime.Decoder
	// asked is the field manager that the request names, and manager the one that it gets.
	asked, manager string
}

// serve answers a request that has been authorized.
func (l *Lane) serve(w http.ResponseWriter, r *http.Request) {
	info, _ := request.RequestInfoFrom(r.Context())
	ctx, cancel := context.WithTimeout(request.WithNamespace(r.Context(), info.Namespace), longestWrite)
	defer cancel()
	wr := &write{route: l.routeOf(info), lane: l, info: info, asked: r.URL.Query().Get("fieldManager")}
	if wr.decoder, wr.manager = wr.decoders[r.Header.Get("Content-Type")], wr.asked; wr.asked == "" {
		wr.manager, _, _ = strings.Cut(r.UserAgent(), "/")
	}
	result, code, err := wr.run(ctx, w, r)
	version := wr.kind.GroupVersion()
	switch {
	// The general handlers try an object that is too large again, without its managedFields.
	case errors.Is(err, errUnusual) || errors.Is(err, rpctypes.ErrRequestTooLarge):
		r.Body = io.NopCloser(bytes.NewReader(wr.body))
		l.rest.ServeHTTP(w, r)
		return
	case err != nil:
		if ctx.Err() != nil {
			err = apierrors.NewTimeoutError("request did not complete within requested timeout - "+ctx.Err().Error(), 0)
		}
		code = responsewriters.ErrorNegotiated(err, l.Codecs, version, w, r)
	default:
		if status, ok := result.(*metav1.Status); ok && status.Code == 0 {
			status.Code = int32(code)
		}
		responsewriters.WriteObjectNegotiated(l.Codecs, negotiation.DefaultEndpointRestrictions, version, w, r, code, result, false)
	}
	received, _ := request.ReceivedTimestampFrom(ctx)
	metrics.MonitorRequest(r, r.Method, version.Group, version.Version, info.Resource, info.Subresource, metrics.CleanScope(info),
		metrics.APIServerComponent, false, "", code, 0, time.Since(received))
}

func (wr *write) run(ctx context.Context, w http.ResponseWriter, r *http.Request) (result runtime.Object, code int, err error) {
	if wr.body, err = readBody(ctx, w, r); err != nil {
		return nil, 0, apierrors.NewBadRequest("read the request: " + err.Error())
	}
	obj, err := wr.decode()
	if err != nil || wr.tracker() == nil || len(metavalidation.ValidateFieldManager(wr.manager, nil)) > 0 {
		return nil, 0, errUnusual
	}
	if wr.info.Verb == "create" {
		result, err = wr.create(ctx, obj)
		return result, http.StatusCreated, err
	}
	result, err = wr.update(ctx, obj)
	return result, http.StatusOK, err
}

// readBody gives up on a client that stalls, when ctx ends.
func readBody(ctx context.Context, w http.ResponseWriter, r *http.Request) ([]byte, error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = http.NewResponseController(w).SetReadDeadline(time.Now()) // a body that has no connection cannot stall
	})
	body := make([]byte, r.ContentLength)
	_, err := io.ReadFull(r.Body, body)
	if !stop() {
		<-interrupted
	}
	return body, err
}

func (wr *write) decode() (kind.Object, error) {
	decoded, found, err := wr.decoder.Decode(wr.body, &wr.kind, wr.storage.New())
	if err != nil || *found != wr.kind {
		return nil, errUnusual
	}
	obj := decoded.(kind.Object)
	if wr.info.Verb == "update" && obj.GetName() != wr.info.Name || repeatsAnOwner(obj) ||
		rest.EnsureObjectNamespaceMatchesRequestNamespace(wr.info.Namespace, obj) != nil {
		return nil, errUnusual
	}
	return obj, nil
}

func repeatsAnOwner(obj metav1.Object) bool {
	owners := obj.GetOwnerReferences()
	return len(owners) > 2 || len(owners) == 2 && owners[0].UID == owners[1].UID
}

func (wr *write) attributes(ctx context.Context, name string, operation admission.Operation, options, obj, old runtime.Object) admission.Attributes {
	who, _ := request.UserFrom(ctx)
	return admission.NewAttributesRecord(obj, old, wr.kind, wr.info.Namespace, name, wr.resource, wr.subresource, operation, options, false, who)
}

// prepare records who writes which fields, and then lets admission change the object.
func (wr *write) prepare(ctx context.Context, attributes admission.Attributes, live runtime.Object) error {
	obj := attributes.GetObject().(kind.Object)
	if !wr.tracker().Update(live.(kind.Object), obj, wr.manager, time.Now()) {
		return errUnusual
	}
	mutator, ok := wr.lane.server.AdmissionControl.(admission.MutationInterface)
	if !ok || !mutator.Handles(attributes.GetOperation()) {
		return nil
	}
	tracked := obj.GetManagedFields()
	if err := mutator.Admit(ctx, attributes, wr.lane.interfaces); err != nil {
		return err
	}
	// Only a webhook's answer replaces the entries, and the pointers in them.
	if repeatsAnOwner(obj) || !slices.Equal(tracked, obj.GetManagedFields()) && managedfields.ValidateManagedFields(obj.GetManagedFields()) != nil {
		return errUnusual
	}
	return nil
}

func (wr *write) create(ctx context.Context, obj kind.Object) (runtime.Object, error) {
	options := &metav1.CreateOptions{FieldManager: wr.asked}
	options.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("CreateOptions"))
	name := wr.info.Name
	if name == "" {
		name = obj.GetName()
		rest.WipeObjectMetaSystemFields(obj) // a binding keeps its UID, which is its precondition
	}
	attributes := wr.attributes(ctx, name, admission.Create, options, obj, nil)
	if err := wr.prepare(ctx, attributes, wr.storage.New()); err != nil {
		return nil, err
	}
	validate := rest.AdmissionToValidateObjectFunc(wr.lane.server.AdmissionControl, attributes, wr.lane.interfaces)
	if named, ok := wr.storage.(rest.NamedCreater); ok {
		return named.Create(ctx, name, obj, validate, options)
	}
	return wr.storage.(rest.Creater).Create(ctx, obj, validate, options) //nolint:misspell // the library spells it so
}

func (wr *write) update(ctx context.Context, obj kind.Object) (runtime.Object, error) {
	options := &metav1.UpdateOptions{FieldManager: wr.asked}
	options.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("UpdateOptions"))
	attributes := wr.attributes(ctx, wr.info.Name, admission.Update, options, nil, nil)
	validate := rest.AdmissionToValidateObjectUpdateFunc(wr.lane.server.AdmissionControl, attributes, wr.lane.interfaces)
	result, _, err := wr.storage.(rest.Updater).Update(ctx, wr.info.Name, &replacement{wr, options, obj}, nil, validate, false, options)
	return result, err
}

// replacement implements rest.UpdatedObjectInfo.
type replacement struct {
	*write
	options *metav1.UpdateOptions
	// unused is the decoded object, until the first attempt takes it. Few need a second.
	unused kind.Object
}

func (r *replacement) Preconditions() *metav1.Preconditions {
	if r.unused == nil || r.unused.GetUID() == "" {
		return nil
	}
	return metav1.NewUIDPreconditions(string(r.unused.GetUID()))
}

func (r *replacement) UpdatedObject(ctx context.Context, old runtime.Object) (_ runtime.Object, err error) {
	// An update that creates needs further authorization.
	if old.(kind.Object).GetUID() == "" {
		return nil, errUnusual
	}
	obj := r.unused
	if r.unused = nil; obj == nil {
		if obj, err = r.decode(); err != nil {
			return nil, err
		}
	}
	return obj, r.prepare(ctx, r.attributes(ctx, r.info.Name, admission.Update, r.options, obj, old), old)
}

// Package table renders objects as the tables that `kubectl get` prints.
package table

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/registry/rest"
)

// Column describes one column.
type Column = metav1.TableColumnDefinition

// The columns that nearly every kind has.
var (
	Name = Column{Name: "Name", Type: "string", Format: "name", Description: "The object's name."}
	Age  = Column{Name: "Age", Type: "string", Description: "The time since the object was created."}
)

// What a cell shows when it has no value.
const (
	None    = "<none>"
	Unset   = "<unset>"
	Unknown = "<unknown>"
)

// Text is a column of strings.
func Text(name string) Column { return Column{Name: name, Type: "string"} }

// Integer is a column of whole numbers.
func Integer(name string) Column { return Column{Name: name, Type: "integer"} }

// Boolean is a column of true and false.
func Boolean(name string) Column { return Column{Name: name, Type: "boolean"} }

// Wide is a column of strings that only `-o wide` shows.
func Wide(name string) Column { return Column{Name: name, Type: "string", Priority: 1} }

// Since words the time that has passed since t.
func Since(t time.Time) string {
	if t.IsZero() {
		return Unknown
	}
	return duration.HumanDuration(time.Since(t))
}

// New returns a convertor that makes each row with row, which gives one cell
// for each column. A metav1.Time is shown as an age. conditions may be nil.
func New[T runtime.Object](columns []Column, row func(T) []any, conditions func(T) []metav1.TableRowCondition) rest.TableConvertor {
	return convertor[T]{columns, row, conditions}
}

type convertor[T runtime.Object] struct {
	columns    []Column
	row        func(T) []any
	conditions func(T) []metav1.TableRowCondition
}

func (c convertor[T]) ConvertToTable(_ context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	t := &metav1.Table{Rows: []metav1.TableRow{}}
	if o, ok := options.(*metav1.TableOptions); !ok || o == nil || !o.NoHeaders {
		t.ColumnDefinitions = c.columns
	}
	if list, err := meta.ListAccessor(obj); err == nil {
		t.ResourceVersion, t.Continue, t.RemainingItemCount = list.GetResourceVersion(), list.GetContinue(), list.GetRemainingItemCount()
		return t, meta.EachListItem(obj, func(item runtime.Object) error { return c.addRow(t, item) })
	}
	if one, err := meta.CommonAccessor(obj); err == nil {
		t.ResourceVersion = one.GetResourceVersion()
	}
	return t, c.addRow(t, obj)
}

func (c convertor[T]) addRow(t *metav1.Table, object runtime.Object) error {
	obj, ok := object.(T)
	if !ok {
		return fmt.Errorf("no table for %T", object)
	}
	row := metav1.TableRow{Cells: c.row(obj), Object: runtime.RawExtension{Object: obj}}
	for i, cell := range row.Cells {
		row.Cells[i] = plain(cell)
	}
	if c.conditions != nil {
		row.Conditions = c.conditions(obj)
	}
	t.Rows = append(t.Rows, row)
	return nil
}

// plain turns a cell into one of JSON's types, the only ones that a table can be copied with.
func plain(cell any) any {
	if t, ok := cell.(metav1.Time); ok {
		return Since(t.Time)
	}
	switch v := reflect.ValueOf(cell); {
	case v.CanInt():
		return v.Int()
	case v.Kind() == reflect.String:
		return v.String()
	}
	return cell
}

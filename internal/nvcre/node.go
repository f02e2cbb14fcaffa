package nvcre

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
)

const recordVersion = 1

// NodeRecord is what a Node says of its certification failures.
type NodeRecord struct {
	// Codes are the variant/reason pairs, which operators may edit.
	Codes []string
	// Entries are what the monitor did. A code that is missing from Codes was
	// released only if there is an entry for it.
	Entries []Entry
}

// Entry is the monitor's record of one code on one Node.
type Entry struct {
	Code  string `json:"code"`
	State State  `json:"state"`
	// Certifications are those that the code was published for.
	Certifications []Ref `json:"certifications,omitempty"`
	// StoreOnly says that it was published only for the record.
	StoreOnly bool `json:"storeOnly,omitempty"`
}

// State is how far publishing a code has got.
type State string

// Raising and Clearing are written before an event is sent, so that a crash in
// between is noticed and the event is sent again.
const (
	Raising  State = "Raising"
	Raised   State = "Raised"
	Clearing State = "Clearing"
	Cleared  State = "Cleared"
)

type storedEntries struct {
	Version int       `json:"version"`
	NodeUID types.UID `json:"nodeUID"`
	Entries []Entry   `json:"entries"`
}

// RecordOf reads a Node's record. It fails if the codes are malformed.
func RecordOf(node *corev1.Node) (NodeRecord, error) {
	var record NodeRecord
	if value := node.Annotations[v1alpha1.CertFailuresAnnotation]; strings.TrimSpace(value) != "" {
		var codes []*string
		if json.Unmarshal([]byte(value), &codes) != nil || slices.Contains(codes, nil) {
			return record, fmt.Errorf("the annotation %s is not a JSON array of strings; correct it, or delete it to release the node", v1alpha1.CertFailuresAnnotation)
		}
		for _, code := range codes {
			if !slices.Contains(record.Codes, *code) {
				record.Codes = append(record.Codes, *code)
			}
		}
	}
	// Without entries nothing counts as released, which errs toward holding.
	var stored storedEntries
	if json.Unmarshal([]byte(node.Annotations[v1alpha1.CertRecordAnnotation]), &stored) == nil && stored.Version == recordVersion && stored.NodeUID == node.UID {
		record.Entries = stored.Entries
	}
	return record, nil
}

// Entry returns the entry for a code, or nil.
func (r NodeRecord) Entry(code string) *Entry {
	if i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Code == code }); i >= 0 {
		return &r.Entries[i]
	}
	return nil
}

// WriteTo sets the record's annotations and label on a Node.
func (r NodeRecord) WriteTo(node *corev1.Node) {
	delete(node.Annotations, v1alpha1.CertFailuresAnnotation)
	delete(node.Annotations, v1alpha1.CertRecordAnnotation)
	delete(node.Labels, v1alpha1.CertFailureLabel)
	// Strings and numbers always marshal.
	if len(r.Codes) > 0 {
		codes, _ := json.Marshal(r.Codes)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.CertFailuresAnnotation, string(codes))
		metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.CertFailureLabel, "true")
	}
	if len(r.Entries) > 0 {
		entries, _ := json.Marshal(storedEntries{Version: recordVersion, NodeUID: node.UID, Entries: r.Entries})
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.CertRecordAnnotation, string(entries))
	}
}

// Written returns a Node's record as it is stored, for comparing.
func Written(node *corev1.Node) [3]string {
	return [3]string{
		node.Annotations[v1alpha1.CertFailuresAnnotation], node.Annotations[v1alpha1.CertRecordAnnotation], node.Labels[v1alpha1.CertFailureLabel],
	}
}

// Variant returns the test that a code is for.
func Variant(code string) string {
	variant, _, _ := strings.Cut(code, "/")
	return variant
}

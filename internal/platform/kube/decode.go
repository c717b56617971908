package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	metadataAsProtobuf = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	metadataAsJSON     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	metadataList       = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

	maxFrame = 16 << 20
)

var (
	protobufPrefix = []byte("k8s\x00")
	// An API server has checked the syntax of what it sends.
	lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

// Unmarshal decodes JSON from an API server, several times faster than encoding/json.
func Unmarshal(data []byte, out any) error {
	options := optionsFor(reflect.TypeOf(out))
	err := json.Unmarshal(data, out, options)
	if _, unparsed := errors.AsType[*jsontext.SyntacticError](err); unparsed {
		if shallow, cut := withinMaxDepth(data); cut {
			return json.Unmarshal(shallow, out, options)
		}
	}
	return err
}

// FromMetadata lets a type that is read with MetadataOnly travel as protobuf,
// which costs both ends far less. It is called on a nil pointer.
type FromMetadata[T any] interface {
	FromMetadata(*metav1.ObjectMeta) T
}

func acceptMetadata[T Object]() string {
	var obj T
	switch any(obj).(type) {
	case FromMetadata[T], *metav1.PartialObjectMetadata:
		return metadataAsProtobuf
	}
	return metadataAsJSON
}

func (r Resource[T]) decode(data []byte) (obj T, err error) {
	if bytes.HasPrefix(data, protobufPrefix) {
		obj, err = fromProtobuf[T](data)
	} else {
		obj, err = decodeObject[T](data)
	}
	if err != nil {
		return obj, fmt.Errorf("decode %s: %w", r.Resource, err)
	}
	return obj, nil
}

// fromProtobuf returns the zero T for a Status, which is how a deletion is confirmed.
func fromProtobuf[T Object](data []byte) (obj T, err error) {
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(data[len(protobufPrefix):]); err != nil {
		return obj, err
	}
	if envelope.Kind == "Status" {
		var status metav1.Status
		if err := status.Unmarshal(envelope.Raw); err != nil || status.Status == metav1.StatusSuccess {
			return obj, err
		}
		return obj, &apierrors.StatusError{ErrStatus: status}
	}
	metadata := &metav1.PartialObjectMetadata{}
	if err := metadata.Unmarshal(envelope.Raw); err != nil {
		return obj, err
	}
	if builder, ok := any(obj).(FromMetadata[T]); ok {
		return builder.FromMetadata(&metadata.ObjectMeta), nil
	}
	obj, ok := any(metadata).(T)
	if !ok {
		return obj, fmt.Errorf("%T cannot be read from metadata", obj)
	}
	return obj, nil
}

// terminating reports whether the answer to a deletion is an object that remains.
func terminating(answer []byte) (bool, error) {
	obj, err := Resource[*metav1.PartialObjectMetadata]{}.decode(answer)
	return obj != nil && obj.DeletionTimestamp != nil, err
}

// events returns a function that reads a watch's next event, whose object is
// valid until the following call. It gives io.EOF at the stream's orderly end.
func events(stream io.Reader) func() (watch.EventType, []byte, error) {
	buffered := bufio.NewReader(stream)
	if first, err := buffered.Peek(1); err != nil || first[0] != '{' {
		return func() (watch.EventType, []byte, error) { return nextFrame(buffered) }
	}
	// Each event is one line. A decoder of the whole stream could not get past an event that it fails on.
	lines := bufio.NewScanner(buffered)
	lines.Buffer(nil, maxFrame)
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	return func() (watch.EventType, []byte, error) {
		if !lines.Scan() {
			return "", nil, cmp.Or(lines.Err(), io.EOF)
		}
		err := Unmarshal(lines.Bytes(), &event)
		return event.Type, event.Object, err
	}
}

func nextFrame(stream io.Reader) (watch.EventType, []byte, error) {
	var size uint32
	if err := binary.Read(stream, binary.BigEndian, &size); err != nil {
		return "", nil, err
	}
	if size > maxFrame {
		return "", nil, fmt.Errorf("a watch event of %d bytes", size)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(stream, frame); err != nil {
		return "", nil, err
	}
	var event metav1.WatchEvent
	err := event.Unmarshal(frame)
	return watch.EventType(event.Type), event.Object.Raw, err
}

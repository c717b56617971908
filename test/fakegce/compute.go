// Package fakegce has fakes of Compute Engine and of an instance's operating system. It does not import Google's
// client.
package fakegce

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Compute serves instances and their operations on loopback. Its routes come from the API's published discovery
// document, and a request or response that does not conform to it fails the test. An operation finishes when it is
// first read.
type Compute struct {
	URL string

	mu         sync.Mutex
	serial     uint64
	instances  map[string]*Instance  // by project/zone/name
	operations map[string]*operation // by project/zone/name, and by project/zone/requestId
	faults     map[string]Fault      // by method and instance name
	inserts    []Insert
	held       map[string]bool
}

// Insert records one request to create an instance, whether or not it succeeded.
type Insert struct {
	RequestID string
	Instance  Instance
	// Body is the request as it was sent.
	Body string
}

// Fault describes how a request should fail.
type Fault struct {
	// Code, Reason and Message are the error with which the request is rejected or, if Late is set, its operation
	// fails.
	Code            int
	Reason, Message string
	Late            bool
	// LoseReply carries out the request, and then closes the connection without a response.
	LoseReply bool
}

type answer struct {
	body  any
	fault Fault
}

// NewCompute serves until the test ends.
func NewCompute(t testing.TB) *Compute {
	t.Helper()
	described, err := loadDescription()
	require.NoError(t, err)
	c := &Compute{
		instances: map[string]*Instance{}, operations: map[string]*operation{},
		faults: map[string]Fault{}, held: map[string]bool{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("unexpected request %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusNotImplemented)
	})
	route := func(resource, name string, handle func(r *http.Request, zone string, body []byte) answer) {
		m := described.Resources[resource].Methods[name]
		mux.HandleFunc(m.HTTPMethod+" /"+described.ServicePath+m.Path, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return // the client was killed
			}
			assert.NoError(t, described.checkRequest(m, r, body))
			assert.Empty(t, r.Header.Get("Authorization"))
			c.mu.Lock()
			defer c.mu.Unlock()
			result := handle(r, r.PathValue("project")+"/"+r.PathValue("zone")+"/", body)
			if result.fault.LoseReply {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Content-Type", "application/json")
			if result.body == nil {
				result.fault.write(w)
				return
			}
			encoded, err := json.Marshal(result.body)
			assert.NoError(t, err)
			assert.NoError(t, described.checkJSON(m.Response, encoded))
			_, _ = w.Write(encoded)
		})
	}
	route("instances", "get", c.get)
	route("instances", "aggregatedList", c.list)
	route("instances", "insert", c.insert)
	route("instances", "delete", c.delete)
	route("zoneOperations", "get", c.operation)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// Fail makes every request of a method (get, list, insert or delete) about an instance fail. The zero Fault undoes
// that.
func (c *Compute) Fail(method, name string, fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults[method+" "+name] = fault
}

// Hold hides an instance and keeps its operations running, until release is called.
func (c *Compute) Hold(name string) (release func()) {
	set := func(held bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.held[name] = held
	}
	set(true)
	return func() { set(false) }
}

// Put stores an instance, or removes one if instance is nil, as someone else in the project might.
func (c *Compute) Put(project, zone, name string, instance *Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := project + "/" + zone + "/" + name; instance == nil {
		delete(c.instances, key)
	} else {
		c.instances[key] = instance
	}
}

// Instances returns the instances with a name, in all zones.
func (c *Compute) Instances(name string) (found []Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for instance := range maps.Values(c.instances) {
		if instance.Name == name {
			found = append(found, *instance)
		}
	}
	return found
}

// Inserts returns the requests to create an instance of a name.
func (c *Compute) Inserts(name string) []Insert {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.inserts), func(i Insert) bool { return i.Instance.Name != name })
}

// find takes a name or an ID, as Google does.
func (c *Compute) find(zone, nameOrID string) *Instance {
	for key, instance := range c.instances {
		if key == zone+instance.Name && (instance.Name == nameOrID || instance.ID == nameOrID) && !c.held[instance.Name] {
			return instance
		}
	}
	return nil
}

func (c *Compute) get(r *http.Request, zone string, _ []byte) answer {
	if fault := c.faults["get "+r.PathValue("instance")]; fault.refuses() {
		return answer{fault: fault}
	}
	if instance := c.find(zone, r.PathValue("instance")); instance != nil {
		return answer{body: instance}
	}
	return notFound(r)
}

// list supports only the filter by name. Like Google, it also lists zones that have no match.
func (c *Compute) list(r *http.Request, _ string, _ []byte) answer {
	name, err := strconv.Unquote(strings.TrimPrefix(r.URL.Query().Get("filter"), "name = "))
	if err != nil {
		return answer{fault: Fault{
			Code: http.StatusBadRequest, Reason: "invalid", Message: "Invalid list filter expression.",
		}}
	}
	if fault := c.faults["list "+name]; fault.refuses() {
		return answer{fault: fault}
	}
	scopes := object{}
	for key := range c.instances {
		project, rest, _ := strings.Cut(key, "/")
		zone, _, _ := strings.Cut(rest, "/")
		if project != r.PathValue("project") {
			continue
		}
		scopes["zones/"+zone] = object{"warning": object{"code": "NO_RESULTS_ON_PAGE"}}
		if instance := c.find(project+"/"+zone+"/", name); instance != nil {
			scopes["zones/"+zone] = object{"instances": []*Instance{instance}}
		}
	}
	return answer{body: object{"items": scopes}}
}

func (c *Compute) insert(r *http.Request, zone string, body []byte) answer {
	request := Insert{RequestID: r.URL.Query().Get("requestId"), Body: string(body)}
	instance := &Instance{}
	if json.Unmarshal(body, &request.Instance) != nil || json.Unmarshal(body, instance) != nil ||
		request.RequestID != "" && !uuidPattern.MatchString(request.RequestID) ||
		len(instance.StartupScript()) > maxMetadataValue {
		return answer{fault: Fault{Code: http.StatusBadRequest, Reason: "invalid", Message: "Invalid value."}}
	}
	c.inserts = append(c.inserts, request)
	fault, key := c.faults["insert "+instance.Name], zone+instance.Name
	switch first := c.operations[zone+request.RequestID]; {
	case fault.refuses():
		return answer{fault: fault}
	case first != nil && request.RequestID != "":
		return answer{first, fault}
	case c.instances[key] != nil:
		return answer{fault: Fault{
			Code: http.StatusConflict, Reason: "alreadyExists", Message: fmt.Sprintf("The resource '%s' already exists", key),
		}}
	}
	op := c.start(zone, "insert", instance, fault, func() {
		if instance.Status = "RUNNING"; fault.Late {
			delete(c.instances, key)
		}
	})
	instance.provision(c.serial)
	c.instances[key], c.operations[zone+request.RequestID] = instance, op
	return answer{op, fault}
}

func (c *Compute) delete(r *http.Request, zone string, _ []byte) answer {
	instance := c.find(zone, r.PathValue("instance"))
	if instance == nil {
		return notFound(r)
	}
	fault := c.faults["delete "+instance.Name]
	if fault.refuses() {
		return answer{fault: fault}
	}
	return answer{c.start(zone, "delete", instance, fault, func() {
		if !fault.Late && c.instances[zone+instance.Name] == instance {
			delete(c.instances, zone+instance.Name)
		}
	}), fault}
}

func (c *Compute) start(zone, kind string, instance *Instance, fault Fault, effect func()) *operation {
	c.serial++
	op := &operation{
		Name: "operation-" + strconv.FormatUint(c.serial, 10), Type: kind, Status: "RUNNING",
		target: instance.Name, fault: fault, effect: effect,
	}
	c.operations[zone+op.Name] = op
	return op
}

func (c *Compute) operation(r *http.Request, zone string, _ []byte) answer {
	op := c.operations[zone+r.PathValue("operation")]
	if op == nil {
		return notFound(r)
	}
	if !c.held[op.target] {
		op.end()
	}
	return answer{body: op}
}

func notFound(r *http.Request) answer {
	return answer{fault: Fault{
		Code: http.StatusNotFound, Reason: "notFound", Message: fmt.Sprintf("The resource '%s' was not found", r.URL.Path),
	}}
}

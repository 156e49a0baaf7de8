package config

import (
	"encoding/json"
	"fmt"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const oldAPIVersion = "config.kueue.x-k8s.io/v1beta1"

// retiredKeys exist only in the old version.
var retiredKeys = []string{"waitForPodsReady.enable", "fairSharing.enable", "queueVisibility", "integrations.podOptions"}

// Upgrade returns a configuration file as decoded JSON of the current version, with the same meaning, and a
// notice for each setting that this loses. It checks only what it changes.
func Upgrade(text []byte) (file map[string]any, notices []Notice, err error) {
	if text, err = yaml.YAMLToJSON(text); err == nil {
		err = kjson.Unmarshal(text, &file)
	}
	if err != nil || file["apiVersion"] != oldAPIVersion {
		return file, nil, err
	}
	file["apiVersion"] = apiVersion
	notices = []Notice{{"apiVersion", oldAPIVersion + " is deprecated; --check-config prints this file as " + apiVersion}}
	for _, key := range []string{"waitForPodsReady", "fairSharing"} {
		section, isMapping := file[key].(map[string]any)
		enabled, isSwitch := section["enable"].(bool)
		switch {
		case file[key] != nil && !isMapping:
			return nil, nil, fmt.Errorf("%s: must be a mapping of keys to values", key)
		case section["enable"] != nil && !isSwitch:
			return nil, nil, fmt.Errorf("%s.enable: must be true or false, without quotes", key)
		}
		delete(section, "enable")
		if !enabled {
			delete(file, key)
			if len(section) > 0 {
				notices = append(notices, Notice{key, "no effect, as its enable is not true"})
			}
		}
	}
	if wait, on := file["waitForPodsReady"].(map[string]any); !on {
		KeepPodsReadyOff(file)
	} else if wait["blockAdmission"] == nil {
		wait["blockAdmission"] = true
	}
	if sharing, on := file["fairSharing"].(map[string]any); on {
		if listed, isList := sharing["preemptionStrategies"].([]any); sharing["preemptionStrategies"] == nil || isList && len(listed) == 0 {
			sharing["preemptionStrategies"] = []any{FinalShare, InitialShare}
		}
	}
	if file["queueVisibility"] != nil {
		notices = append(notices, Notice{"queueVisibility", "no effect; kubectl sluice jobs lists what waits"})
	}
	integrations := jsondoc.At[map[string]any](file, "integrations")
	if integrations["podOptions"] != nil {
		notices = append(notices, Notice{"integrations.podOptions", "no effect; managedJobsNamespaceSelector chooses the namespaces for every kind"})
	}
	delete(file, "queueVisibility")
	delete(integrations, "podOptions")
	return file, notices, nil
}

// KeepPodsReadyOff turns waitForPodsReady off in a decoded file. It is for a file that was written for a release
// of Kueue in which that was the default.
func KeepPodsReadyOff(file map[string]any) {
	if file["featureGates"] == nil {
		file["featureGates"] = map[string]any{}
	}
	if gates, isMapping := file["featureGates"].(map[string]any); isMapping {
		gates[disableWaitForPodsReady] = true
	}
}

func (s *Settings) upgrade(document []byte) ([]byte, error) {
	file, notices, err := Upgrade(document)
	if err != nil {
		return nil, err
	}
	s.Notices = append(s.Notices, notices...)
	return json.Marshal(file)
}

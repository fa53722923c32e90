package clients

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/torture"
)

const csharpDir = "../../../clients/csharp"

// dotnetEnv turns telemetry off, has a build leave no server behind, and keeps the runtime from optimizing a compiler that lives for seconds.
var dotnetEnv = []string{
	"DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1", "DOTNET_GENERATE_ASPNET_CERTIFICATE=false",
	"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "MSBUILDDISABLENODEREUSE=1", "UseSharedCompilation=false",
	"DOTNET_TieredPGO=0", "DOTNET_gcServer=0", "DOTNET_TC_CallCountThreshold=FFFF",
}

var csharpBuilt bool

// installed returns the first of the paths that exists, and otherwise the last. Relative ones are where .ci/run installs tools.
func installed(paths ...string) (path string) {
	cache, _ := os.UserCacheDir()
	for _, path = range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(cache, "custody-ci", path)
		}
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

// buildCSharp builds the solution once, and returns the dotnet program and the folder of what it built.
func buildCSharp(t *testing.T) (dotnet, bin string) {
	dotnet, err := exec.LookPath(installed("dotnet-8/lib/dotnet/dotnet"))
	if err != nil {
		dotnet = testbed.Need(t, "dotnet", "install the .NET 8 SDK, such as conda-forge's dotnet-sdk=8, and put its dotnet on PATH")
	}
	if !csharpBuilt {
		for _, dir := range []string{"src", "newtonsoft", "test", "example"} {
			// go test runs a test again only if a file that it has looked at has changed.
			require.NoError(t, filepath.WalkDir(filepath.Join(csharpDir, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
		}
		run(t, csharpDir, dotnetEnv, dotnet, "build", "-c", "Release", "-m:1", "-p:RunAnalyzers=false")
		csharpBuilt = true
	}
	bin, err = filepath.Abs(filepath.Join(csharpDir, "artifacts", "bin"))
	require.NoError(t, err)
	return dotnet, bin
}

func onDotnet(t *testing.T, args ...string) []string {
	dotnet, bin := buildCSharp(t)
	return append([]string{dotnet, filepath.Join(bin, "Custody.Tests", "release_net8.0", "Custody.Tests.dll")}, args...)
}

func onMono(t *testing.T, args ...string) []string {
	const hint = "install Debian's mono-devel and libnewtonsoft-json5.0-cil"
	mono, facade := testbed.Need(t, "mono", hint), installed("mono-facade/netstandard.dll", "/usr/lib/mono/4.5/Facades/netstandard.dll")
	for _, library := range []string{facade, "/usr/lib/cli/Newtonsoft.Json-5.0/Newtonsoft.Json.dll"} {
		if _, err := os.Stat(library); err != nil {
			testbed.Need(t, library, hint)
		}
	}
	_, bin := buildCSharp(t)
	return append([]string{"env", "MONO_PATH=" + filepath.Dir(facade), mono, filepath.Join(bin, "Custody.Tests", "release_netstandard2.1", "Custody.Tests.dll")}, args...)
}

func csharpDriver(t *testing.T, _ string) []string { return onDotnet(t, "driver") }

func TestCSharp(t *testing.T) {
	t.Run("native", func(t *testing.T) { runNativeCSharp(t, onDotnet(t, "native")) })
	t.Run("recovery", func(t *testing.T) { runRecovery(t, torture.Language{Command: onDotnet(t, "driver")}) })
	t.Run("newtonsoft 13", func(t *testing.T) {
		runNativeCSharp(t, onDotnet(t, "native", "newtonsoft"))
		runValues(t, newGame(t, torture.Language{Command: onDotnet(t, "driver", "newtonsoft")}))
	})
	t.Run("mono", func(t *testing.T) {
		mono := torture.Language{Command: onMono(t, "driver")}
		t.Run("native", func(t *testing.T) { runNativeCSharp(t, onMono(t, "native")) })
		t.Run("values", func(t *testing.T) { runValues(t, newGame(t, mono)) })
		t.Run("updates", func(t *testing.T) { runUpdates(t, mono) })
		t.Run("cases", func(t *testing.T) { runCases(t, mono) })
	})
	t.Run("example", func(t *testing.T) {
		dotnet, bin := buildCSharp(t)
		assert.Equal(t, `forest: she logs in at 0 with sword, shield
forest: she is leaving
harbour: she logs in at 2.5 with shield
forest: the late move is refused (HandedOff)
harbour: she logs out, and her bank has sword
`, run(t, bin, newSite(t).env(), dotnet, filepath.Join("Example", "release", "Example.dll")))
	})
	t.Run("readme", csharpReadme)
}

func runNativeCSharp(t *testing.T, command []string) {
	type hero struct {
		Gold int64
		Name string
		Bag  []string
	}
	s := newSite(t)
	heroes, err := custody.NewKind(s.store, "indexes", custody.KindOptions[hero]{})
	require.NoError(t, err)
	for name, o := range map[string]custody.IndexOptions{"name": {Paths: []string{"$.Name"}, Unique: true}, "gold": {Paths: []string{"$.Gold"}}} {
		_, err := custody.NewIndex(t.Context(), heroes, name, o)
		require.NoError(t, err)
	}
	report := run(t, ".", s.env(), command[0], command[1:]...)
	t.Log(report)
	assert.Contains(t, report, "ok Indexes")
}

// csharpReadme runs the README's program in a new project, which gets the client from its package.
func csharpReadme(t *testing.T) {
	dotnet, _ := buildCSharp(t)
	feed, project, readme := t.TempDir(), t.TempDir(), filepath.Join(csharpDir, "README.md")
	run(t, csharpDir, dotnetEnv, dotnet, "pack", "src", "--no-build", "-m:1", "-o", feed)
	for name, text := range map[string]string{"Game.csproj": blocks(t, readme, "xml")[0], "Program.cs": blocks(t, readme, "csharp")[0]} {
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte(text), 0o600))
	}
	packages := t.TempDir()
	env := slices.Concat(dotnetEnv, newSite(t).env(), []string{"NUGET_PACKAGES=" + packages})
	run(t, project, env, dotnet, "build", "--source", feed, "-o", "out", "-warnaserror")
	assert.Equal(t, "90 gold, sword\n", run(t, project, env, dotnet, filepath.Join("out", "Game.dll")))
	for _, forUnity := range []string{"lib/netstandard2.1/Custody.Client.dll", "newtonsoft/NewtonsoftSerializer.cs"} {
		assert.FileExists(t, filepath.Join(packages, "custody.client", "0.1.0", forUnity))
	}
}

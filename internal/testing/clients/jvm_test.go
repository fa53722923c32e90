package clients

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/torture"
)

const jvmSource = "../../../clients/jvm"

// briefJVM suits a JVM that lives for seconds.
var briefJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}

// copyJVM copies the client to dir, so that no build writes to the checkout.
func copyJVM(t *testing.T, dir string) {
	for _, program := range []string{"java", "javac", "mvn"} {
		testbed.Need(t, program, "install a JDK of version 17 or later, and Maven: apt-get install default-jdk-headless maven")
	}
	require.NoError(t, os.CopyFS(dir, os.DirFS(jvmSource)))
	for _, stale := range []string{"target", "example/target"} {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, stale)))
	}
}

// maven packages a project, and copies what each of its modules needs to run to that module's target/dependency.
func maven(t *testing.T, dir string, env []string, args ...string) string {
	env = append(env, "MAVEN_OPTS="+strings.Join(briefJVM, " ")+" "+os.Getenv("MAVEN_OPTS"))
	return run(t, dir, env, "mvn", append(args, "--batch-mode", "--no-transfer-progress", "package",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DincludeScope=runtime")...)
}

// java returns the arguments that run a class of a packaged module.
func java(module, class string) []string {
	var path []string
	for _, entry := range []string{"*", "dependency/*", "test-classes"} {
		path = append(path, filepath.Join(module, "target", entry))
	}
	return append(briefJVM, "-cp", strings.Join(path, string(os.PathListSeparator)), class)
}

func buildJVM(t *testing.T, dir string) []string {
	copyJVM(t, dir)
	maven(t, dir, nil, "-DskipTests")
	return append([]string{"java"}, java(dir, "dev.custody.Driver")...)
}

// TestJVM builds the client, the README's project and the Kotlin example in one run of Maven. The last two get the
// client as its jar, and nothing is installed in the user's repository.
func TestJVM(t *testing.T) {
	dir, readme := t.TempDir(), filepath.Join(jvmSource, "README.md")
	copyJVM(t, filepath.Join(dir, "client"))
	const project = `<project><modelVersion>4.0.0</modelVersion><groupId>game</groupId><version>1</version>%s</project>`
	for name, text := range map[string]string{
		"pom.xml": fmt.Sprintf(project, `<artifactId>all</artifactId><packaging>pom</packaging>
			<modules><module>client</module><module>game</module><module>client/example</module></modules>`),
		"game/pom.xml": fmt.Sprintf(project, `<artifactId>game</artifactId><dependencies>`+blocks(t, readme, "xml")[0]+`</dependencies>
			<properties><maven.compiler.release>17</maven.compiler.release></properties>
			<build><plugins><plugin><artifactId>maven-compiler-plugin</artifactId><version>3.14.1</version></plugin></plugins></build>`),
		"game/src/main/java/Shop.java": blocks(t, readme, "java")[0],
	} {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), fs.ModePerm))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}

	// The client's own tests query these.
	native := newSite(t)
	type hero struct {
		Name string `json:"name"`
		Gold int64  `json:"gold"`
	}
	heroes, err := custody.NewKind(native.store, "hero", custody.KindOptions[hero]{})
	require.NoError(t, err)
	for name, unique := range map[string]bool{"name": true, "gold": false} {
		_, err := custody.NewIndex(t.Context(), heroes, name, custody.IndexOptions{Paths: []string{"$." + name}, Unique: unique})
		require.NoError(t, err)
	}
	// With two cores or fewer, futures would not use the common pool, which one test fills.
	built := maven(t, dir, native.env(), "-DargLine=-Djava.util.concurrent.ForkJoinPool.common.parallelism=2 "+strings.Join(briefJVM, " "))
	assert.Regexp(t, `(?m)Tests run: [1-9]\d*, Failures: 0, Errors: 0, Skipped: 0\s*$`, built)
	t.Run("recovery", func(t *testing.T) {
		runRecovery(t, torture.Language{Command: append([]string{"java"}, java(filepath.Join(dir, "client"), "dev.custody.Driver")...)})
	})

	printed := blocks(t, readme, "text")
	for i, program := range []struct{ name, module, class string }{
		{"README", "game", "Shop"},
		{"Kotlin", "client/example", "factions.MainKt"},
	} {
		t.Run(program.name, func(t *testing.T) {
			out := run(t, dir, newSite(t).env(), "java", java(program.module, program.class)...)
			assert.Equal(t, printed[i], strings.ReplaceAll(out, "\r\n", "\n"))
		})
	}
}

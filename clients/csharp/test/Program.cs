using Custody;
using Custody.Tests;

// Usage: driver|native|bench|leave KIND [newtonsoft]. The tests in internal/testing/clients run it, and so does the benchmark.
#if NET
ISerializer serializer = args.Contains("newtonsoft") ? new NewtonsoftSerializer() : new SystemTextSerializer();
#else
ISerializer serializer = new NewtonsoftSerializer();
#endif
if (args[0] == "native") Environment.Exit(await Native.RunAllAsync(serializer));
if (args[0] == "bench") await Bench.RunAsync(serializer);
else if (args[0] == "leave") await Native.LeaveAsync(serializer, args[1]);
else new Driver(serializer).Run();
Environment.Exit(0);

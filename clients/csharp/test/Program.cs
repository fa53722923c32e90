using Custody;
using Custody.Tests;

// Usage: driver|native [newtonsoft]. The tests in internal/testing/clients run it.
#if NET
ISerializer serializer = args.Contains("newtonsoft") ? new NewtonsoftSerializer() : new SystemTextSerializer();
#else
ISerializer serializer = new NewtonsoftSerializer();
#endif
if (args[0] == "native") Environment.Exit(await Native.RunAllAsync(serializer));
new Driver(serializer).Run();
Environment.Exit(0);

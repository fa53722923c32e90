using System.Collections;
using System.Globalization;
using System.Numerics;
using System.Text;
using System.Text.RegularExpressions;

namespace Custody;

/// <summary>The spelling of values that all of Custody's languages share, for use by serializers. Each method throws for what must be refused.</summary>
public static class Spelling
{
    /// <summary>How deep a serializer must read and write: a record's own object, the deepest list in it, and that list's items.</summary>
    public const int MaxDepth = Tree.MaxDepth + 2;

    private static readonly CultureInfo Invariant = CultureInfo.InvariantCulture;
    private static readonly Regex Rfc3339 = new(@"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:(\.\d{1,7})\d{0,2})?(Z|[+-]\d\d:\d\d)\z");
    internal static readonly UTF8Encoding Utf8 = new(false, throwOnInvalidBytes: true);

    /// <summary>Reads a JSON number that is exactly an integer of type T, such as <c>1.0</c> or <c>1e2</c>.</summary>
    public static T ReadInteger<T>(string number) where T : struct
    {
        // The first test keeps a huge exponent from being multiplied out.
        if (Math.Abs(double.Parse(number, NumberStyles.Float, Invariant)) > 2e19 || !BigInteger.TryParse(number, NumberStyles.Float, Invariant, out var exact))
        {
            throw new FormatException($"{number} is not a 64-bit integer");
        }
        return (T)Convert.ChangeType((decimal)exact, typeof(T), Invariant);
    }

    /// <summary>Returns a float that is neither infinite nor NaN.</summary>
    public static double Finite(double value) => double.IsFinite(value) ? value : throw new FormatException("a float must be finite");

    /// <summary>Returns text that has no half of a surrogate pair.</summary>
    public static string WellFormed(string text)
    {
        _ = Utf8.GetByteCount(text);
        return text;
    }

    /// <summary>Reads a time in RFC 3339, cut to 100 ns.</summary>
    public static DateTimeOffset ReadTime(string text) => Rfc3339.Match(text) is { Success: true } match
        ? DateTimeOffset.Parse(match.Result("$1$2$3"), Invariant)
        : throw new FormatException($"\"{text}\" is not an RFC 3339 time with an offset");

    /// <summary>Writes a time in RFC 3339.</summary>
    public static string WriteTime(DateTimeOffset time) =>
        time.ToString(time.Offset == TimeSpan.Zero ? "yyyy-MM-dd'T'HH:mm:ss.FFFFFFF'Z'" : "yyyy-MM-dd'T'HH:mm:ss.FFFFFFFzzz", Invariant);

    /// <summary>Writes a time in RFC 3339. One of unspecified kind is taken as UTC, so that the machine's zone does not matter.</summary>
    public static string WriteTime(DateTime time) =>
        WriteTime(new DateTimeOffset((time.Kind == DateTimeKind.Local ? time.ToUniversalTime() : time).Ticks, TimeSpan.Zero));

    /// <summary>Reads a duration, cut to 100 ns.</summary>
    public static TimeSpan ReadDuration(long nanoseconds) => new(nanoseconds / 100);

    /// <summary>Returns the nanoseconds of a duration of up to 292 years.</summary>
    public static long WriteDuration(TimeSpan duration) => checked(duration.Ticks * 100);

    /// <summary>Reports whether a member's initial value is empty text or an empty collection, which a stored null leaves in place.</summary>
    public static bool IsEmpty(object? initial) => initial is IEnumerable items && !items.Cast<object>().Any();
}

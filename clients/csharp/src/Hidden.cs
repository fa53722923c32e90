using System.Collections;
using System.Collections.Concurrent;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text;

namespace Custody;

/// <summary>Finds state that a serializer never saw, such as a private field, by comparing a value with the copy that was read back.</summary>
internal sealed class Hidden
{
    private const BindingFlags Declared = BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
    private static readonly string[] Libraries = ["System", "Microsoft", "Newtonsoft", "UnityEngine"];
    private static readonly ConcurrentDictionary<Type, Plan> Plans = new();
    private HashSet<object>? seen;

    /// <summary>Throws if the copy lacks something that the value keeps in a member which is not public.</summary>
    public static void Check<T>(T value, T copy) => new Hidden().Compare(value, copy, null);

    private static bool IsScalar(Type type) => Nullable.GetUnderlyingType(type) is { } inner
        ? IsScalar(inner)
        : Type.GetTypeCode(type) != TypeCode.Object || type == typeof(Guid) || type == typeof(TimeSpan) || type == typeof(DateTimeOffset) || type.FullName is "System.DateOnly" or "System.TimeOnly";

    private static bool IsIgnored(MemberInfo? member) =>
        member?.GetCustomAttributes(true).Any(attribute => attribute.GetType().Name is "JsonIgnoreAttribute" or "NonSerializedAttribute") == true;

    private static Plan PlanOf(Type type)
    {
        // The JSON libraries' own nodes hide nothing, and some of them cannot be enumerated.
        var collection = typeof(IEnumerable).IsAssignableFrom(type) && type.Namespace is not ("Newtonsoft.Json.Linq" or "System.Text.Json.Nodes");
        List<Member> members = [];
        for (var owner = type; owner is { IsArray: false } && !Libraries.Contains(owner.Namespace?.Split('.')[0]); owner = owner.BaseType)
        {
            foreach (var field in owner.GetFields(Declared))
            {
                // The compiler names an automatic property's field <Name>k__BackingField.
                var name = field.Name[0] == '<' ? field.Name[1..field.Name.IndexOf('>')] : field.Name;
                var property = name == field.Name ? null : owner.GetProperty(name, Declared);
                if (IsIgnored(field) || IsIgnored(property) || typeof(Delegate).IsAssignableFrom(field.FieldType)) continue;
                var hidden = collection || !(field.IsPublic || property?.GetMethod?.IsPublic == true); // of a collection, only the items are stored
                members.Add(new(field, hidden ? $"{owner.Name}.{name}" : null));
            }
        }
        var items = type.IsArray ? type.GetElementType() : type.GenericTypeArguments.LastOrDefault();
        return new([.. members], IsScalar(type), collection, items is not null && IsScalar(items));
    }

    private static CustodyException Lost(string? member) => CustodyException.Invalid(member is null
        ? "a StringBuilder would not read back as it is; store a string"
        : $"{member} would be lost, since it is not public or belongs to a collection; mark it [JsonInclude] ([JsonProperty] for Newtonsoft) to store it, or [JsonIgnore] to drop it");

    /// <summary>Outside a hidden member, which <paramref name="within"/> names, the texts have been compared and this only looks for one.</summary>
    private void Compare(object? value, object? copy, string? within)
    {
        if (ReferenceEquals(value, copy)) return;
        if (value is null || copy is null)
        {
            if (within is not null) throw Lost(within);
            return;
        }
        // A member of an interface type may come back as another collection, and one of type object as the library's own node.
        if (value.GetType() != copy.GetType() && (value is not ICollection || copy.GetType().Namespace?.StartsWith("System.Collections", StringComparison.Ordinal) != true)) return;
        if (value is StringBuilder && value.ToString() != copy.ToString()) throw Lost(within);
        var plan = Plans.GetOrAdd(value.GetType(), PlanOf);
        if (plan.Scalar)
        {
            if (within is not null && !(value is DateTime time ? Spelling.WriteTime(time) == Spelling.WriteTime((DateTime)copy) : value.Equals(copy))) throw Lost(within);
            return;
        }
        var members = within is null ? plan.Suspects : plan.Members;
        if (members.Length > 0 && value.GetType() == copy.GetType() && (seen ??= new(new Identity())).Add(value))
        {
            foreach (var member in members) Compare(member.Field.GetValue(value), member.Field.GetValue(copy), within ?? member.Hidden);
        }
        if (plan.Collection && (within is not null || !plan.ScalarItems)) CompareItems((IEnumerable)value, (IEnumerable)copy, within);
    }

    private void CompareItems(IEnumerable value, IEnumerable copy, string? within)
    {
        if (value is IDictionary entries && copy is IDictionary kept)
        {
            if (within is not null && entries.Count != kept.Count) throw Lost(within);
            foreach (DictionaryEntry entry in entries) Compare(entry.Value, kept[entry.Key], within);
            return;
        }
        var (items, others) = (value.Cast<object?>().ToList(), copy.Cast<object?>().ToList());
        if (within is not null && items.Count != others.Count) throw Lost(within);
        for (var i = 0; i < Math.Min(items.Count, others.Count); i++) Compare(items[i], others[i], within);
    }

    private sealed class Member(FieldInfo field, string? hidden)
    {
        public FieldInfo Field { get; } = field;

        /// <summary>The member's name, unless it is public.</summary>
        public string? Hidden { get; } = hidden;
    }

    private sealed class Plan(Member[] members, bool scalar, bool collection, bool scalarItems)
    {
        public Member[] Members { get; } = members;

        /// <summary>The members that are hidden, or may lead to one.</summary>
        public Member[] Suspects { get; } = Array.FindAll(members, member => member.Hidden is not null || !IsScalar(member.Field.FieldType));
        public bool Scalar { get; } = scalar;
        public bool Collection { get; } = collection;
        public bool ScalarItems { get; } = scalarItems;
    }

    private sealed class Identity : IEqualityComparer<object>
    {
        public new bool Equals(object? x, object? y) => ReferenceEquals(x, y);

        public int GetHashCode(object obj) => RuntimeHelpers.GetHashCode(obj);
    }
}
